"""The sweep's texts and the smaller jobs, each beside a peer: python benchmarks/peers.py TEXT.

TEXT is raw English of 10 million words or more. KenLM's `lmplz`, `build_binary` and `query` must
be on PATH, and its Python module installed. Each figure is how many times as fast Tallygram is.
"""

import io
from collections import Counter
from itertools import chain

import kenlm
import nltk.lm
import rjieba
import sentencepiece
import tokenizers
from sweep import SHAPES, head, main, row
from timing import TALLYGRAM, Process, call, call_anew, race

import tallygram as tg

TOKENS = 8000


def ratio(ours, theirs):
    rounds = 1 if isinstance(ours, Process) else 3
    times = race({"ours": ours, "theirs": theirs}, rounds)
    value = times["theirs"] / times["ours"]
    return f"{value:,.{0 if value > 100 else 1}f}"


def shapes(lines, folder):
    """Whole processes, but for the last two."""
    text, arpa, own, binary = (folder / name for name in ("a.txt", "a.arpa", "a.lm", "a.bin"))

    def training(order):
        flags = ["--order", order, "--tokenizer", "space", "-o", arpa]
        lmplz = ["lmplz", "-o", order, "-S", "2G", "-T", folder, "--discount_fallback"]
        return ratio(
            Process(*TALLYGRAM, "train", text, *flags, writes=arpa),
            Process(*lmplz, "--text", text, "--arpa", arpa, writes=arpa),
        )

    works = "order 10", "order 2", "order 5", "from ARPA", "`score` command", "`score_batch`"
    head("Text", *works, "`score`")
    for name, shape in SHAPES.items():
        text.write_text("\n".join(shape(lines[:250_000])) + "\n", "utf-8")
        cells = [training(order) for order in (10, 2, 5)]
        converting = Process(*TALLYGRAM, "convert", arpa, own, writes=own)
        cells.append(ratio(converting, Process("build_binary", arpa, binary, writes=binary)))
        text.write_text("\n".join(shape(lines[250_000:500_000])) + "\n", "utf-8")
        query = Process("sh", "-c", 'query -v sentence "$0" < "$1"', binary, text)
        cells.append(ratio(Process(*TALLYGRAM, "score", own, text), query))
        ours, theirs = tg.load(own, tokenizer="space"), kenlm.Model(str(binary))
        test = shape(lines[500_000:530_000])
        loop = call_anew(lambda texts, lm=theirs: list(map(lm.score, texts)), test)
        for work in (ours.score_batch, lambda texts, lm=ours: list(map(lm.score, texts))):
            cells.append(ratio(call_anew(work, test), loop))
        row(name, *cells)


def jobs(lines, folder):
    head("Job", "Against", "100 lines", "2,500", "25,000")
    columns = [
        {name: ratio(*map(call, pair)) for name, pair in pairs(lines[:size], folder)}
        for size in (100, 2500, 25_000)
    ]
    for name in columns[0]:
        row(*name, *(column[name] for column in columns))


def pairs(lines, folder):
    lines = [line for line in lines if line.strip()]
    rows, few = [line.split() for line in lines], lines[:100]

    def fitted(kind):
        (model := kind(3)).fit(*nltk.lm.preprocessing.padded_everygram_pipeline(3, rows))
        return model

    def trained(smoothing):
        return tg.train(lines, order=3, tokenizer="space", smoothing=smoothing)

    lm, theirs = trained("witten-bell"), fitted(nltk.lm.WittenBellInterpolated)
    grams = [gram for words in rows[:100] for gram in nltk.trigrams(["<s>", "<s>", *words, "</s>"])]
    yield (
        ("`train`, Witten-Bell", "NLTK"),
        (lambda: trained("witten-bell"), lambda: fitted(nltk.lm.WittenBellInterpolated)),
    )
    yield ("`eval`", "NLTK"), (lambda: lm.evaluate(few), lambda: theirs.perplexity(grams))
    yield (
        ("`generate`", "NLTK"),
        (lambda: lm.generate("of", 1, seed=0), lambda: theirs.generate(1, ["of"], 0)),
    )

    def counted(k):
        grams = (zip(w, w[1:], w[2:], strict=False) for w in map(str.split, lines))
        return Counter(chain.from_iterable(grams)).most_common(k)

    for name, k in (("`count`", None), ("`count -k 10`", 10)):
        works = (
            lambda k=k: tg.count(lines, order=3, tokenizer="space", k=k),
            lambda k=k: counted(k),
        )
        yield (name, "`Counter`"), works
    for name, peer, split in (
        ("word", "NLTK's `wordpunct_tokenize`", nltk.wordpunct_tokenize),
        ("jieba", "rjieba alone", rjieba.cut),
    ):
        own = tg.load_tokenizer(name).tokenize
        yield (f"`tokenize`, `{name}`", peer), (each(own, lines), each(split, lines))
    yield from subwords(lines, folder)


def subwords(lines, folder):
    def pieces():
        options = {"model_type": "bpe", "hard_vocab_limit": False, "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines), model_writer=io.BytesIO(), vocab_size=TOKENS, **options
        )

    works = lambda: tg.train_tokenizer(lines, vocab_size=TOKENS), pieces
    yield ("BPE training", "SentencePiece"), works
    (ours := works[0]()).save(path := folder / "tokenizer.json")
    theirs, ids = tokenizers.Tokenizer.from_file(str(path)), list(map(ours.encode, lines))
    theirs = theirs.compile() if hasattr(theirs, "compile") else theirs  # version 1
    yield (
        ("BPE `encode`", "tokenizers"),
        (each(ours.encode, lines), each(lambda line: theirs.encode(line).ids, lines)),
    )
    yield ("BPE `decode`", "tokenizers"), (each(ours.decode, ids), each(theirs.decode, ids))
    works = lambda: ours.encode_batch(lines), lambda: theirs.encode_batch(lines)
    yield ("BPE `encode_batch`", "tokenizers"), works


def each(work, items):
    return lambda: list(map(work, items))


if __name__ == "__main__":
    main(__doc__, [shapes, jobs])

"""`ccnet` and `datatrove`, against their steps done one at a time."""

import io
import json
import random
import re
import unicodedata

import pytest

import tallygram as tg
from tallygram.tokenizers.normalizer import Normalizer

FORMS = ["ccnet", "datatrove"]
MARKS = {"，": ",", "—": " - ", "…": "...", "«": '"', "．": ". ", "´": "'", "\u3008": "<"}
LETTERS = [*"aB ΣÉİ한3٣１.,\n\r\t\x1c\x85\xa0\u0301\u2329٫", *MARKS]


def oracle(form, text):
    if form == "ccnet":
        text = re.sub(r"\d", "0", text.strip().lower())
    else:
        text = re.sub(r"\d+([.,٫]\d+)?", "0", text.lower())
    text = "".join(c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c) != "Mn")
    text = text.strip() if form == "datatrove" else text
    return "".join(MARKS.get(c, c) for c in text if unicodedata.category(c) != "Cc")


def random_texts(seed, count, letters=LETTERS, longest=12):
    choose = random.Random(seed)
    return ["".join(choose.choices(letters, k=choose.randint(0, longest))) for _ in range(count)]


@pytest.mark.parametrize(
    ("text", "ccnet", "datatrove"),
    [
        (" Café 3.14\n", "cafe 0.00", "cafe 0"),
        ("1,234,567\n8", "0,000,0000", "0,00"),
        ("《一》：“好”！？（；）", '"一":"好"!?(;)', '"一":"好"!?(;)'),
        ("【50％】～►━–’、。„∶「」»〉", '[00%]~---\',.":""">', '[0%]~---\',.":""">'),
    ],
)
def test_examples(text, ccnet, datatrove):
    assert [Normalizer(form).text(text).decode() for form in FORMS] == [ccnet, datatrove]


@pytest.mark.parametrize("form", FORMS)
def test_any_text_alone_or_in_a_block(form):
    tokenizer, texts = tg.load_tokenizer("byte", normalize=form), random_texts(0, 3000)
    expected = [oracle(form, text) for text in texts]
    assert [tokenizer.normalizer.text(text).decode() for text in texts] == expected
    assert list(map(tokenizer.decode, tokenizer.encode_batch(texts))) == expected


@pytest.mark.parametrize("tokenizer", ["word", "bpe"])
@pytest.mark.parametrize("form", FORMS)
def test_every_verb_scores_a_document_as_one_sentence(form, tokenizer, write, tmp_path):
    tg.train(random_texts(1, 200), tokenizer=tokenizer, normalize=form).save(tmp_path / "a.lm")
    lm, texts = tg.load(tmp_path / "a.lm"), [f"a{text}\nb" for text in random_texts(2, 50)]
    scores = [sum(row.score for row in lm.explain(text)) for text in texts]
    assert all([row.token for row in lm.explain(text)].count("</s>") == 1 for text in texts)
    assert list(map(lm.score, texts)) == pytest.approx(scores)
    assert lm.score_batch(texts) == pytest.approx(scores)
    evaluation = lm.evaluate(write("".join(json.dumps({"text": t}) + "\n" for t in texts)))
    assert (evaluation.lines, evaluation.log10_probability) == (50, pytest.approx(sum(scores)))


@pytest.mark.parametrize("form", FORMS)
def test_spans_are_in_the_text_as_given(form):
    text = " \nÉté 12.5 —x"
    rows = tg.train(["a"], tokenizer="space", normalize=form).explain(text, eos=False)
    assert [text[slice(*row.span)] for row in rows] == ["Été", "12.5", "—", "x"]


@pytest.mark.parametrize("form", FORMS)
def test_perplexities_are_those_of_sentencepiece_and_kenlm(form, write, tmp_path):
    """Also where the model has a word for a piece that SentencePiece does not know."""
    sentencepiece, kenlm = map(pytest.importorskip, ("sentencepiece", "kenlm"))
    words = ["Red ", "fox", " ", "Été", "12.5", "—", "\n", ", ", "hen "]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(oracle(form, text) for text in random_texts(3, 300, words)),
        model_writer=(file := io.BytesIO()),
        vocab_size=40,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    cutter = sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())

    def pieces(text):
        return " ".join(cutter.encode(oracle(form, text), out_type=str))

    arpa = tmp_path / "a.arpa"
    tg.train(map(pieces, random_texts(4, 300, [*words, "狐"])), tokenizer="space").save(arpa)
    texts = [text for text in random_texts(5, 200, [*words, "狐", "鸡"], 30) if pieces(text)]
    lm = tg.load(arpa, tokenizer=write(file.getvalue(), "a.sp.model"), normalize=form)
    expected = map(kenlm.Model(str(arpa)).perplexity, map(pieces, texts))
    assert lm.perplexity_batch(texts) == pytest.approx(list(expected), rel=1e-4)


@pytest.mark.parametrize("case", [None, "lower", "upper"])
@pytest.mark.parametrize("form", ["none", "nfc", "nfkc"])
def test_a_block_is_normalised_as_each_of_its_lines_is(form, case):
    choose, normalizer = random.Random(0), Normalizer.of(form, case, markers=False)
    every = [chr(code) for code in (*range(32, 0xD800), *range(0xE000, 0x1F000))]
    lines = [f"{'a b ' * 55}{choose.choice('aΟ가ᄀ')}{character}" for character in every[::3]]
    lines += ["".join(choose.choices("aé Σ天\u0301\u0323ﬁ", k=size)) for size in range(99)]
    assert normalizer.lines("\n".join(lines).encode()).split(b"\n") == [
        *map(normalizer.text, lines)
    ]

"""Models over BPE, jieba and other people's tokenizers; and their comparison."""

import io
import json
import pickle
import sys

import numpy as np
import pytest
import rjieba
import sentencepiece
import tokenizers
from conftest import A, state_after
from pytest import approx

import tallygram as tg
from tallygram.recipes.comparing import huffman_bits
from tallygram.tokenizers.aligning import aligned

ENDS = {"processing": 50, "inference": 30, "understanding": 20}
LINES = [f"natural language {end}" for end, n in ENDS.items() for _ in range(n)]
LINES += ["北京天安门很大"] * 9 + ["a lane, an angle and a gauge", "今天不下雨。"]


def hugging_face(model, **parts):
    nothing = dict.fromkeys(["truncation", "padding", "normalizer", "post_processor"])
    return json.dumps(
        {"version": "1.0", "added_tokens": [], "model": model} | nothing | parts
    ).encode()


def special(i, content):
    off = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {"id": i, "content": content, "special": True} | off


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, contents = tmp_path_factory.mktemp("tokenizers"), {}
    for name, fallback in (("unigram", False), ("fallback", True)):
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(LINES),
            model_writer=(file := io.BytesIO()),
            vocab_size=70 + 256 * fallback,
            model_type="bpe" if fallback else "unigram",
            byte_fallback=fallback,
            hard_vocab_limit=False,
            character_coverage=1,
            minloglevel=2,
        )
        contents[name] = file.getvalue()
    letters = sorted(set("".join(LINES)) - {" "})
    pieces = [
        "[PAD]",
        "[UNK]",
        "natural",
        "lang",
        "##uage",
        *ENDS,
        *letters,
        *(f"##{c}" for c in letters),
    ]
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    contents["wordpiece"] = hugging_face(
        model | {"max_input_chars_per_word": 100, "vocab": {p: i for i, p in enumerate(pieces)}},
        added_tokens=[special(0, "[PAD]"), special(1, "[UNK]")],
        normalizer={"type": "Lowercase"},
        pre_tokenizer={"type": "BertPreTokenizer"},
        decoder={"type": "WordPiece", "prefix": "##", "cleanup": True},
    )
    model = json.loads(tg.train_tokenizer(LINES, 310, byte_level=True).codec.file)["model"]
    byte_level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    contents["bytelevel"] = hugging_face(
        model,
        added_tokens=[special(310, "<|endoftext|>")],
        pre_tokenizer=byte_level,
        decoder=byte_level,
    )
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture(
    scope="module", params=["bpe", "jieba", "unigram", "fallback", "wordpiece", "bytelevel"]
)
def lm(request, files):
    if request.param == "bpe":
        return tg.train(iter(LINES), tokenizer="bpe", vocab_size=325)
    return tg.train(LINES, tokenizer="jieba" if request.param == "jieba" else files / request.param)


@pytest.mark.parametrize("name", ["unigram", "fallback", "wordpiece", "bytelevel"])
def test_outside_ids_are_unchanged_and_the_file_is_stored(name, files, write, tmp_path):
    text, copy = "Natural lane 北京 é", write((files / name).read_bytes(), "copy")
    if name in ("unigram", "fallback"):
        library = sentencepiece.SentencePieceProcessor(str(copy))
        ids, spell = library.encode(text), library.id_to_piece
    else:
        library = tokenizers.Tokenizer.from_file(str(copy))
        library = library.compile() if hasattr(library, "compile") else library
        ids, spell = library.encode(text).ids, library.id_to_token
    tg.train(LINES, tokenizer=copy).save(tmp_path / "m.lm")
    copy.unlink()
    lm = tg.load(tmp_path / "m.lm")
    assert lm.tokenizer.encode(text) == lm.tokenizer.encode_batch([text])[0] == ids
    assert [lm.vocabulary[i] for i in ids] == list(map(spell, ids))


def test_states_distributions_and_scores_agree(lm):
    for text in ("natural lane <s>", "北京天 新"):
        state, total = lm.start(), 0
        for token in [*lm.tokenizer.encode(text), lm.vocabulary.end]:
            scores = lm.distribution(state)
            assert (10.0**scores).sum() == approx(1, abs=1e-5)
            score, state = lm.advance(state, token)
            assert score == scores[token]
            total += score
        assert [lm.score(f" {text}\r\n"), *lm.score_batch([text])] == approx([total] * 2)
        assert pickle.loads(pickle.dumps(lm)).evaluate([text, " "]).log10_probability == approx(
            total
        )
    best = np.argmax(lm.distribution(state_after(lm, lm.tokenizer.tokenize("natural"))))
    assert lm.predict("natural", 1)[0][0] == lm.vocabulary[best]


@pytest.mark.parametrize(
    "typed", ["natural l", "natural langu", "natural language", "natural language "]
)
def test_complete_finishes_a_token(lm, typed):
    found = lm.complete(typed, 3, whole=True)
    assert [text for text, _ in found] == [f"natural language {end}" for end in ENDS]
    assert [chance for _, chance in found] == approx([0.5, 0.3, 0.2], abs=0.08)


def test_complete_finishes_a_chinese_word(lm):
    assert lm.complete("北京天", 1, whole=True)[0].text == "北京天安门很大"


def test_only_text_is_generated(lm):
    assert lm.generate(temperature=0) == "natural language processing"
    assert lm.generate("natural ", temperature=0).startswith("natural ")
    text = " ".join(lm.generate("", 9, temperature=9, seed=seed) for seed in range(60))
    assert not any(
        bad in text for bad in ("\ufffd", "\n", "[PAD]", "[UNK]", "<|end", "<unk>", "▁", "##")
    )


def test_explain_finds_each_token(lm):
    text = " natural  Lane ж 北京"
    rows = lm.explain(text)
    assert sum(row.score for row in rows) == approx(lm.score(text))
    covered = {at for row in rows for at in range(*row.span)}
    assert "".join(text[at] for at in sorted(covered)).replace(" ", "") == "naturalLaneж北京"
    assert [row.span for row in rows] == sorted(row.span for row in rows)
    assert any(text[slice(*row.span)].strip() == "ж" for row in rows)


def test_an_unknown_token_pays_for_its_bytes(files):
    result = tg.train(LINES, tokenizer=files / "wordpiece").evaluate(["natural жж lang"])
    assert result.unknown == 1
    assert result.bits_per_byte == approx((-result.log10_probability * np.log2(10) + 40) / 18)


def test_arpa_goes_out_and_comes_back(lm, run):
    lm.save("m.lm")
    lm.save("m.arpa")
    texts = ["natural lane\t<s> <U+0020>", "北京天 新"]
    expected = approx(lm.score_batch(texts), abs=1e-4)
    assert tg.load("m.arpa", tokenizer="m.lm").score_batch(texts) == expected
    tokens = run("tokenize", "m.lm", stdin="\n".join(texts)).lines
    assert tg.load("m.arpa", tokenizer="space").score_batch(tokens) == expected


def test_bpe_in_one_command(run):
    assert (
        run(
            "train", "--tokenizer", "bpe", "--vocab-size", 300, "-o", "m.lm", stdin="\n".join(LINES)
        ).status
        == 0
    )
    assert len(tg.load("m.lm").vocabulary) == 300
    assert tg.load("m.lm").evaluate(["anything 新 😀"]).unknown == 0


def test_jieba_and_its_dictionary(write, tmp_path):
    text, words = "今天不下雨。用 iPhone 15，卡拉OK", write("\ufeff不下雨 0\r\n\n麦克风架 n\n")
    assert tg.load_tokenizer("jieba").tokenize(text) == [t for t in rjieba.cut(text) if t != " "]
    assert tg.load_tokenizer("jieba").tokenize("今天不下雨。") == ["今天", "不下雨", "。"]
    tg.train(LINES, tokenizer="jieba", dictionary=words).save(tmp_path / "m.lm")
    words.unlink()
    assert tg.load(tmp_path / "m.lm").tokenizer.tokenize("今天不下雨。麦克风架") == [
        "今天",
        "不",
        "下雨",
        "。",
        "麦克风架",
    ]
    with pytest.raises(tg.TallygramError, match="line 2: expected a word"):
        tg.load_tokenizer("jieba", dictionary=write("好\n不 下雨 3"))


def test_a_missing_extra_gives_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "rjieba", None)
    with pytest.raises(tg.TallygramError, match=r"pip install 'tallygram\[zh\]'"):
        tg.train(LINES, tokenizer="jieba")


@pytest.mark.parametrize("content", ["", "red fox", "{}", '{"model": {"type"'])
def test_a_file_that_is_no_tokenizer(content, write):
    with pytest.raises(tg.TallygramError, match="not a whole tokenizer"):
        tg.load_tokenizer(write(content))


def test_huffman():
    assert [huffman_bits(c) for c in ([45, 13, 12, 16, 9, 5], [3, 1], [7])] == [224, 4, 7]


def test_compare(run, write):
    write("麦克风很好\n麦克风不好\n" * 10)
    write("麦克风很大\n", "test.txt")
    write("麦克风\n好\n", "words.txt")
    command = (
        "tokenizer",
        "compare",
        "text.txt",
        "char",
        "jieba",
        "byte",
        "bpe",
        "--test",
        "test.txt",
    )
    result = json.loads(run(*command, "--words", "words.txt", "--json").out)
    char, jieba, byte, bpe = result["tokenizers"]
    assert result["encoding_bits"] == {"UTF-8": 120, "UTF-16": 80, "GBK": 80}
    assert (char["unknown"], char["lossless"], char["fixed_bits"], char["huffman_bits"]) == (
        0.2,
        False,
        15 + 32,
        12 + 32,
    )
    assert char["wholeness"] == {"words": 2, "cut": 0.5, "examples": {"麦克风": ["麦", "克", "风"]}}
    assert (byte["unknown"], byte["lossless"], byte["fixed_bits"], byte["tokens_per_line"]) == (
        0,
        True,
        120,
        15,
    )
    assert (jieba["wholeness"]["cut"], bpe["lossless"]) == (0, True)
    assert (
        char["bits_per_byte"]
        == tg.train("text.txt", tokenizer="char").evaluate("test.txt").bits_per_byte
    )

    shown = run(*command[:-2], "--gold", write("麦克风 很 好", "gold.txt"), "--plot", "c.png").out
    assert "char cuts 麦克风 as 麦 克 风" in shown
    assert write("").with_name("c.png").read_bytes().startswith(b"\x89PNG")


def test_words_that_end_in_a_suffix_keep_their_spaces(write):
    pytest.importorskip("tokenizers")
    tokens = ["a", "b", "a</w>", "b</w>", "ab</w>"]
    model = {"vocab": {t: i for i, t in enumerate(tokens)}, "merges": [["a", "b</w>"]]}
    document = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "decoder": {"type": "BPEDecoder", "suffix": "</w>"},
        "model": {"type": "BPE", "end_of_word_suffix": "</w>", **model},
    }
    lm = tg.train(["ab ba ab"] * 5, tokenizer=write(json.dumps(document), "tokenizer.json"))
    for prompt in ("", "ab", "ab "):
        assert lm.generate(prompt, temperature=0).rstrip() == "ab ba ab"
        assert lm.complete(prompt, 1, whole=True)[0].text.rstrip() == "ab ba ab"

    document["model"] = {"type": "WordLevel", "vocab": {"ab": 0}, "unk_token": "?"}
    with pytest.raises(tg.TallygramError, match="tokenizer"):
        tg.train(["ab ba"], tokenizer=write(json.dumps(document), "tokenizer.json"))


def test_an_arpa_file_is_no_tokenizer(write):
    with pytest.raises(tg.TallygramError, match="holds no tokenizer"):
        tg.load_tokenizer(write(A, "m.arpa"))


def test_a_list_of_words_finishes_half_of_one_and_places_each_unknown(write):
    words = {"[UNK]": 0, "natural": 1, "language": 2}
    model = {"type": "WordLevel", "unk_token": "[UNK]", "vocab": words}
    path = write(hugging_face(model, pre_tokenizer={"type": "Whitespace"}), "words.json")
    lm = tg.train(["natural language"] * 9, tokenizer=path)
    assert lm.complete("natural lang", 1)[0].text == "natural language"
    assert [row.span for row in lm.explain("a bb natural")[:2]] == [(0, 1), (2, 4)]


def test_unknown_pieces_have_their_own_spans():
    spans = aligned([b" a", b" ", b"", b" ", b"", b" b"], b"a xx yy b")
    assert spans == [(0, 1), (1, 2), (2, 4), (4, 5), (5, 7), (8, 9)]

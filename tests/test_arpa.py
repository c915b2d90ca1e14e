import gzip
import random
import re

import pytest
from conftest import A, random_lines
from oracles import arpa_rows, arpa_score
from pytest import approx

import tallygram as tg

SENTENCES, SCORES = ["red fox", "fox red", "red owl"], [-0.9, -2.4, -2.0]


def with_trigram(row):
    header = A.replace("ngram 2=3\n", "ngram 2=3\nngram 3=1\n")
    return header.replace("\\end\\", f"\\3-grams:\n{row}\n\n\\end\\")


def exported(lm, tmp_path):
    lm.save(tmp_path / "out.arpa")
    return (tmp_path / "out.arpa").read_bytes().decode()


@pytest.mark.parametrize(
    "text",
    [
        A,
        A.replace("\n", "\r\n"),
        "\ufeff" + A,
        "A file that has \\data\\ in its prose\n\n" + A,
        A.replace("\t", "  "),
        A.replace("=", "=   "),
        A.replace("\n\n", "\n"),
        A.replace("\n", " \n\n "),
        A.rstrip(),
        A.replace("-0.2\t<s> red\n", "").replace("</s>\n", "</s>\n-0.2\t<s> red\n"),
        A.replace("-1.0\t<unk>\t0\n", "").replace("-0.1\n", "-0.1\n-1.0\t<unk>\t0\n"),
        with_trigram("").replace("3=1", "3=0"),
        A.replace("2=3\n", "2=3\nngram 3=0\n"),
        A.replace("</s>\t0", "</s>"),
        A.replace("-99", "-inf"),
        A.replace("-99", "-Infinity"),
        A.replace("<unk>", "<UNK>"),
        A.replace("red fox", "red fox\t-5"),
        A.replace("-0.3", "-3E-1").replace("-0.4", "-.4000000000000000000001").replace("1.0", "1"),
        gzip.compress(A.encode()),
    ],
)
def test_dialects_score_alike(text, arpa):
    lm = arpa(text)
    assert lm.score_batch(SENTENCES) == approx(SCORES)
    assert [token for token, _ in lm.predict("red", 2)] == ["fox", "red"]


@pytest.mark.parametrize(("red", "fox"), [("#", "1990"), ("\\end\\", "nan"), ("\x85", "a\x1c\xa0")])
def test_words_may_look_like_anything(red, fox, arpa, tmp_path):
    def renamed(text):
        return text.replace("red", red).replace("fox", fox)

    lm = arpa(renamed(A))
    for model in (lm, arpa(exported(lm, tmp_path))):
        assert model.score_batch(map(renamed, SENTENCES)) == approx(SCORES)


def test_a_long_line_keeps_its_precision(arpa):
    assert arpa().score("red fox " * 100_000) == approx(-90000.0, abs=0.01)


def test_evaluation(arpa):
    result = arpa().evaluate(["red fox", "red owl"])
    assert (result.perplexity, result.perplexity_without_unknown) == approx(
        (3.04322, 2.18776), 1e-5
    )
    assert (result.tokens, result.unknown, result.lines) == (6, 1, 2)
    assert result.bits_per_byte == approx((2.9 * 3.3219281 + 3 * 8 + 8) / 16)


@pytest.mark.parametrize(
    ("text", "sentence", "score"),
    [
        (A.replace("-0.3\tred", "0.0000002\tred"), "red fox", -0.6),
        (A.replace("-1.0\t<unk>\t0\n", "").replace("1=5", "1=4"), "red owl", -101),
        (with_trigram("-0.05\tfox red fox"), "fox red fox", -2.05),
        (with_trigram("-0.05\tred fox red"), "red fox red", -1.35),
    ],
)
def test_odd_but_legal_files(text, sentence, score, arpa):
    assert arpa(text).score(sentence) == approx(score)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (A.replace("2=3", "2=4"), "line 17: the header counts 4 2-grams"),
        (A.replace("1=5", "1=4"), "line 12: the header counts 4 1-grams"),
        (A.replace("-0.3\tred", "NaN\tred"), "line 14: .*number"),
        (A.replace("-0.3\tred", "-0.3x\tred"), "line 14: .*number"),
        (A.replace("-0.3\tred", "2.5\tred"), "line 14: .*above 0"),
        (A.replace("-0.1\n", "nan\n"), "line 10: .*back-off"),
        (A.replace("red fox", "red fox fox"), "line 14: .*back-off"),
        (A.replace("red fox", "owl fox"), "line 14: 'owl' is not among"),
        (A.replace("red fox", "red owl"), "line 14: 'owl' is not among"),
        (A.replace("\tfox\t", "\tred\t"), "line 10: .*already"),
        (A.replace("fox </s>", "red fox"), "'red fox' has two rows"),
        (A[: A.index("fox </s>") + 3], "line 15: .*cut short"),
        (A[: A.index("\\end")], "line 16: .*cut short"),
        ("qARPA 3 256 256 256\n\n" + A, "line 1: .*qARPA"),
        (A.replace("2=3", "2=99999999999"), "line 3: the limits"),
        ("red fox\n", "neither a Tallygram model nor ARPA"),
        ("", "neither a Tallygram model nor ARPA"),
    ],
)
def test_faults_name_the_line_and_the_cause(text, message, arpa):
    with pytest.raises(tg.TallygramError, match=message):
        arpa(text)


@pytest.mark.parametrize("seed", range(15))
def test_files_with_holes_score_by_the_rule_and_export_whole(seed, arpa, tmp_path, monkeypatch):
    monkeypatch.setattr("tallygram.recipes.loading._CHUNK_BYTES", 100 + seed)
    monkeypatch.setattr("tallygram.ngram.assembly._BUCKET_ROWS", 8)
    choose, order, lines = random.Random(seed), 2 + seed % 4, random_lines(seed, 40, 6)
    grams = list(arpa_rows(exported(tg.train(lines, order=order), tmp_path)))
    choose.shuffle(grams)
    rows = {
        gram: (round(-3 * choose.random(), seed % 11), round(choose.uniform(-1, 0.3), 6))
        for gram in grams
        if len(gram) == 1 or choose.random() < 0.6
    }
    sections = [
        [f"{p} {' '.join(g)} {b}\n" for g, (p, b) in rows.items() if len(g) == n]
        for n in range(1, order + 1)
    ]
    header = "".join(f"ngram {n}={len(section)}\n" for n, section in enumerate(sections, 1))
    body = "".join(f"\\{n}-grams:\n{''.join(section)}" for n, section in enumerate(sections, 1))
    lm, sentences = arpa(f"\\data\\\n{header}{body}\\end\\\n"), lines + random_lines(99, 40, 8)
    expected = approx([arpa_score(rows, order, sentence) for sentence in sentences], abs=1e-4)
    assert lm.score_batch(sentences) == expected

    written = arpa_rows(exported(lm, tmp_path))
    assert all(g[1:] in written and g[:-1] in written for g in written if len(g) > 1)
    assert [arpa_score(written, order, sentence) for sentence in sentences] == expected


def test_numbers_are_read_as_python_reads_them(arpa):
    choose = random.Random(0)
    numbers = [
        f"{-choose.random() * 10 ** choose.randint(-3, 2):.{i % 13}{'fe'[i % 7 == 0]}}"
        for i in range(500)
    ]
    rows = "".join(f"{number} w{i}\n" for i, number in enumerate(numbers))
    lm = arpa(f"\\data\\\nngram 1=500\n\\1-grams:\n{rows}\\end\\\n")
    assert lm.distribution(lm.start())[3:] == approx(list(map(float, numbers)), rel=1e-7)
    for junk in ("-0.x23456789", "-0.12345678x", "-0.1-", "-:.5", "-0,5", "-", "-1e", "."):
        with pytest.raises(tg.TallygramError, match="number"):
            arpa(A.replace("-0.3\tred", f"{junk}\tred"))


def test_mangled_files_load_or_are_refused(arpa):
    choose, text, refused = random.Random(0), with_trigram("-0.05\tfox red fox").encode(), 0
    for _ in range(400):
        at, junk = choose.randrange(len(text)), choose.choices(b"\n\t \\-.e0179\0\xff=", k=2)
        try:
            lm = arpa(text[:at] + bytes(junk[: choose.randint(0, 2)]) + text[at + 1 :])
            assert lm.score("red fox owl") <= 100
        except tg.TallygramError:
            refused += 1
    assert 200 < refused < 400


def test_written_files_are_strict(tmp_path):
    text = exported(tg.train(random_lines(0), order=3, smoothing="mle"), tmp_path)
    assert text.startswith("\\data\\\nngram 1=15\n")
    assert text.endswith("\n\n\\end\\\n")
    assert "\n-99\t<unk>\t" in text
    number = r"-?\d+(\.\d+)?"
    for n, section in enumerate(text.split("\n\n")[1:4], 1):
        row = rf"{number}\t\S+( \S+){{{n - 1}}}" + rf"\t{number}" * (n < 3)
        assert all(re.fullmatch(row, line) for line in section.split("\n")[1:])


@pytest.mark.parametrize("tokenizer", ["word", "space", "char", "byte"])
def test_an_export_scores_the_tokens_as_the_model_scores_the_text(tokenizer, run, tmp_path):
    lines = ["a <s> b\tc <0x41>", "今天\u3000好 <unk> x\\y", "red\x1cfox \x85 \xa0 " + "z" * 500]
    text = "\n".join([*lines, "<s> new 新 </s> a </s>", ""])
    lm = tg.train(lines, order=3, tokenizer=tokenizer)
    lm.save("m.lm")
    note = run("convert", "m.lm", "m.arpa.gz").err
    assert (f"--tokenizer {tokenizer}" in note) == (tokenizer != "space")
    expected = approx(lm.score_batch(text.split("\n")[:-1]), abs=1e-3)
    tokens = run("tokenize", "m.lm", stdin=text).out.split("\n")[:-1]
    assert tg.load("m.arpa.gz").score_batch(tokens) == expected
    again = tg.load("m.arpa.gz", tokenizer=tokenizer)
    assert again.score_batch(text.split("\n")[:-1]) == expected
    assert again.vocabulary == lm.vocabulary


def test_words_in_another_encoding(arpa, tmp_path):
    latin = A.replace("fox", "fée").encode("latin-1")
    assert arpa(latin, encoding="latin-1").score("red fée") == approx(-0.9)
    assert "f<0xE9>e" in exported(arpa(latin), tmp_path)


@pytest.mark.parametrize(
    ("red", "fox", "raw"), [("今", "天", "今天今天"), ("▁red", "▁fox", "red fox")]
)
def test_text_that_the_tokens_cannot_match(red, fox, raw, arpa, tmp_path):
    text = A.replace("red", red).replace("fox", fox)
    arpa(text).save(tmp_path / "m.lm")
    for lm in (arpa(text), tg.load(tmp_path / "m.lm")):
        assert lm.score(f"{red} {fox}") == approx(-0.9)
        for verb, argument in [(lm.score, raw), (lm.score_batch, [raw]), (lm.evaluate, [raw])]:
            with pytest.raises(tg.TallygramError, match=r"do not match.*--tokenizer"):
                verb(argument)
    assert tg.load(tmp_path / "m.lm", tokenizer="space").score(raw) < -1

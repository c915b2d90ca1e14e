import gzip
import json
import math
import os
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from conftest import random_lines

import tallygram as tg
from tallygram.base.workers import Workers
from tallygram.recipes.filtering.ranking import settled
from tallygram.recipes.filtering.rules import Rule
from tallygram.recipes.filtering.scoring import Models
from tallygram.text.places import place_of


@pytest.fixture
def lm(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tg.train(random_lines(0, 300), order=3).save("good.lm")
    return tg.load("good.lm")


def documents(seed, count=40):
    return ["\n\n".join(random_lines(seed * 1000 + i, 1 + i % 3)) for i in range(count)]


def jsonl(texts):
    return "".join(json.dumps({"id": i, "text": text}) + "\n" for i, text in enumerate(texts))


def records(*paths):
    opened = [(gzip.open if str(path).endswith(".gz") else open)(path, "rb") for path in paths]
    lines = [line for file in opened for line in file]
    for file in opened:
        file.close()
    return list(map(json.loads, lines))


def names_here():
    return sorted(path.name for path in Path().iterdir())


def perplexity(lm, text):
    rows = [row for line in text.split("\n") if line.strip() for row in lm.explain(line)]
    return 10 ** -np.mean([row.score for row in rows])


@pytest.fixture
def crawl(write, tmp_path):
    (tmp_path / "crawl").mkdir()
    for seed, name in enumerate("abc"):
        write(jsonl(documents(seed)), f"crawl/{name}.jsonl")
    return [text for seed in range(3) for text in documents(seed)]


OUTPUTS = [f"out/{name}.jsonl" for name in "abc"]


def test_each_record_gets_its_perplexity_and_an_empty_one_null(lm, write):
    texts = [*documents(1), "", " \n"]
    report = tg.filter(lm, write(jsonl(texts), "a.jsonl"), "out.jsonl.gz")
    found = [record["perplexity"] for record in records("out.jsonl.gz")]
    assert found[:40] == pytest.approx([perplexity(lm, text) for text in texts[:40]], rel=1e-5)
    assert found[40:] == [None, None]
    assert (report.documents, report.kept, report.empty) == (42, 42, 2)
    for row in report.histogram:
        assert row.share == sum(value <= row.up_to for value in found[:40]) / 40
    assert names_here() == ["a.jsonl", "good.lm", "out.jsonl.gz"]


@pytest.mark.parametrize(
    "line",
    [
        '{"z": 123456789012345678901234567890, "text":"w1" , "a": 1.10, "z": -0.0 }',
        '{"n": NaN, "big": 1e999, "odd": "\\ud83d", "text": "w\\u0031", "é": "\\/\u2028"}',
        '{"meta": {"perplexity": 3}, "text": "w1", "note": "\\"perplexity\\": {"}',
    ],
)
def test_other_fields_keep_their_bytes(lm, write, tmp_path, line):
    tg.filter(lm, write(line + "\n"), "out.jsonl")
    head, _, value = (tmp_path / "out.jsonl").read_bytes().decode().rpartition(',"perplexity":')
    assert head + "}" == line
    assert float(value[:-2]) == pytest.approx(perplexity(lm, "w1"))


@pytest.mark.parametrize("keep", [None, "100%"])
def test_an_earlier_perplexity_is_set_aside(lm, write, keep):
    line = '{"m": [{"perplexity": "}"}], "perplexit\\u0079" : 7, "text": "w1"}'
    tg.filter(lm, write(line), "once.jsonl", keep=keep)
    tg.filter(lm, "once.jsonl", "twice.jsonl", keep=keep)
    new = pytest.approx(perplexity(lm, "w1"))
    assert list(records("twice.jsonl")[0].items()) == [
        ("m", [{"perplexity": "}"}]),
        ("previous_perplexity", 7),
        ("text", "w1"),
        ("previous_previous_perplexity", new),
        ("perplexity", new),
    ]


def test_max_perplexity_includes_the_bound(lm, write):
    scores = lm.perplexity_batch(texts := documents(2))
    bound = np.sort(scores)[10]
    tg.filter(lm, write(jsonl([*texts, ""])), "out.jsonl", max_perplexity=bound)
    assert [r["id"] for r in records("out.jsonl")] == np.flatnonzero(scores <= bound).tolist()


@pytest.mark.parametrize("output", ["out", "all.jsonl"])
@pytest.mark.parametrize(("keep", "count"), [("30%", 36), (0.5, 60), ("100%", 120), ("0%", 0)])
def test_keep_takes_the_best_of_all_files_in_order(lm, crawl, output, keep, count):
    best = np.sort(np.argsort(lm.perplexity_batch(crawl), kind="stable")[:count])
    tg.filter(lm, "crawl/*", output, keep=keep)
    kept = records(*OUTPUTS) if output == "out" else records(output)
    assert [record["text"] for record in kept] == [crawl[i] for i in best]


def test_ties_go_to_the_earliest_across_files_and_blocks(lm, write):
    files = [write(jsonl(["w0 w1"] * 20_000), f"{name}.jsonl") for name in "abc"]
    tg.filter(lm, files, "out", keep="65%", threads=2)
    kept = [[record["id"] for record in records(path)] for path in OUTPUTS]
    assert kept == [list(range(20_000)), list(range(19_000)), []]


def test_a_rank_is_exact_among_close_and_negative_scores(write):
    random = np.random.default_rng(0)
    scores = random.choice([-1, 1], 500) * (1 + random.integers(0, 99, 500) * 2.0**-52)
    files = [
        place_of(write(np.append(part, np.nan).tobytes(), f"{i}"))
        for i, part in enumerate(np.split(scores, 2))
    ]
    for rank in (0, 1, 137, 250, 499):
        rule, ties = settled(Rule(("x",), None, Fraction(rank, 500), ()), files, Workers())
        assert rule.keep == np.sort(scores)[rank]
        assert (scores < rule.keep).sum() + sum(ties) == rank


def test_cutoffs_label_by_scores_or_by_shares(lm, crawl):
    scores = lm.perplexity_batch(crawl)
    low, high = np.sort(scores)[[36, 72]]
    expected = ["head" if s < low else "middle" if s < high else "tail" for s in scores]
    for cutoffs in ([low, high], "30%,60%"):
        assert tg.filter(lm, "crawl/*", "out.jsonl", cutoffs=cutoffs).cutoffs == [low, high]
        assert [record["bucket"] for record in records("out.jsonl")] == expected


def test_against_ranks_by_cross_entropy_difference(lm, crawl, run):
    (other := tg.train(random_lines(5, 40), order=2)).save("other.lm")
    bits = np.log2(lm.perplexity_batch(crawl) / other.perplexity_batch(crawl))
    result = run(
        "filter", "good.lm", "crawl/*", "-o", "out", "--against", "other.lm", "--keep", "25%"
    )
    kept = [record["cross_entropy_difference"] for record in records(*OUTPUTS)]
    assert kept == pytest.approx(bits[np.sort(np.argsort(bits)[:30])])
    assert "cross entropy difference up to" in result.out and "wrote 30 of 120" in result.out


def test_an_impossible_document_is_not_an_empty_one(lm, write):
    exact = tg.train(["a b"], smoothing="mle")
    report = tg.filter(exact, write(jsonl(["b a", "a b"])), "out.jsonl")
    assert [r["perplexity"] for r in records("out.jsonl")] == [sys.float_info.max, 1]
    assert report.empty == 0 and math.isinf(report.histogram[-1].up_to)


def test_plain_lines(lm, run):
    def printed(*flags):
        return run("filter", "good.lm", "-o", "-", *flags, stdin="x y z\n\n w0 w1\r\n").lines

    assert printed("--keep", "50%") == [" w0 w1"]
    rows = [line.split("\t") for line in printed("--cutoffs", "50,60")]
    assert [row[1:] for row in rows] == [["tail", "x y z"], ["null", ""], ["head", " w0 w1"]]
    assert float(rows[2][0]) == pytest.approx(perplexity(lm, "w0 w1"))
    run("filter", "good.lm", "-o", "out.jsonl", stdin="x y z\n")
    assert list(records("out.jsonl")[0]) == ["text", "perplexity"]


@pytest.mark.parametrize("keep", [None, "100%"])
def test_files_as_people_save_them(lm, write, tmp_path, keep):
    clean = jsonl(documents(3)) + '{"text": "wé"}\n'
    tg.filter(lm, write(clean), "clean.jsonl")
    untidy = "\ufeff" + clean.replace("\n", " \r\n\r\n").rstrip()
    for content, encoding in ((untidy.encode(), None), (clean.encode("utf-16"), "utf-16")):
        tg.filter(lm, write(gzip.compress(content)), "out.jsonl", encoding=encoding, keep=keep)
        assert (tmp_path / "out.jsonl").read_bytes() == (tmp_path / "clean.jsonl").read_bytes()


@pytest.mark.parametrize(
    "bad",
    [b'{"text": "cut', b"[1]", b'{"body": "w"}', b'{"text": 3}', b'{"text": "\\ud800"}', b"\xff"],
)
@pytest.mark.parametrize("flags", [[], ["--keep", "50%"]])
def test_a_bad_record_is_named_and_nothing_is_written(lm, run, write, bad, flags):
    write(b'{"text": "w0"}\n\n' + bad + b"\n", "a.jsonl")
    result = run("filter", "good.lm", "a.jsonl", "-o", "out.jsonl", *flags)
    assert result.status == 1 and result.err.startswith("error: a.jsonl, line 3:")
    assert names_here() == [".stdin", "a.jsonl", "good.lm"]


def test_a_bad_first_record_does_not_make_the_file_plain_text(lm, write):
    with pytest.raises(tg.TallygramError, match="line 1: not JSON"):
        tg.filter(lm, write('{"text": "cut\n{"text": "w0"}\n', "a.json"), "out")


@pytest.mark.parametrize("choices", [{}, {"keep": "30%"}])
@pytest.mark.parametrize("output", ["out", "all.jsonl"])
def test_a_stopped_run_resumes(lm, crawl, write, monkeypatch, output, choices):
    tg.filter(lm, "crawl/*", "whole.jsonl", **choices)
    write("{", "crawl/c.jsonl")
    with pytest.raises(tg.TallygramError, match=r"c\.jsonl, line 1"):
        tg.filter(lm, "crawl/*", output, **choices)
    write(jsonl(documents(2)), "crawl/c.jsonl")
    scored, scores = [], Models.scores
    monkeypatch.setattr(Models, "scores", lambda s, b: scored.append(b.source) or scores(s, b))
    report = tg.filter("good.lm", "crawl/*", output, **choices)
    assert list(map(os.path.basename, scored)) == ["c.jsonl"]
    assert (report.resumed, report.documents) == (2, 120)
    assert records(*OUTPUTS if output == "out" else [output]) == records("whole.jsonl")


def test_nothing_stale_is_resumed(lm, crawl, write):
    def resumed(model=lm, **choices):
        count = tg.filter(model, "crawl/*", "out", **choices).resumed
        tg.filter(model, "crawl/*", "whole.jsonl", **choices)
        assert records(*OUTPUTS) == records("whole.jsonl")
        return count

    assert [resumed(), resumed()] == [0, 3]
    write(jsonl(documents(0)).replace("w1", "w2"), "crawl/a.jsonl")
    write("", "out/b.jsonl")
    assert resumed() == 1
    assert resumed(max_perplexity=12) == resumed(keep="30%") == 0
    write(jsonl(["w0"] * 50), "crawl/c.jsonl")  # which moves the threshold of the other files
    assert resumed(keep="30%") == resumed() == 0
    tg.train(random_lines(9), order=2).save("good.lm")
    assert resumed("good.lm") == 0
    assert [resumed(tg.train([text])) for text in ("w0", "w0", "w1")] == [0, 3, 0]


def test_outputs_never_replace_inputs_or_each_other(lm, crawl, run, tmp_path):
    (tmp_path / "link.jsonl").symlink_to("crawl/b.jsonl")
    for output in ("crawl", "crawl/a.jsonl", "link.jsonl", "good.lm"):
        assert "one of the inputs" in run("filter", "good.lm", "crawl/*", "-o", output).err
    with pytest.raises(tg.TallygramError, match="one of the inputs"):
        tg.filter(lm, "crawl/*", "good.lm")
    assert "both be written" in run("filter", "good.lm", "crawl/*", "crawl/a.jsonl", "-o", "o").err
    (tmp_path / "more").mkdir()
    (tmp_path / "crawl/c.jsonl").rename("more/a.jsonl")
    tg.filter(lm, "*/a.jsonl", "out")
    assert records("out/crawl/a.jsonl") != records("out/more/a.jsonl")


@pytest.mark.parametrize(
    "flags",
    [
        "--keep 30",
        "--keep x",
        "--cutoffs 9,3",
        "--cutoffs 3",
        "--cutoffs 3%,90",
        "--max-perplexity nan",
        "--keep 3% --max-perplexity 9",
    ],
)
def test_bad_usage(lm, run, flags):
    assert run("filter", "good.lm", "-o", "out", *flags.split(), stdin="w0\n").status == 2


def test_documents_are_not_written_to_a_terminal(lm, run, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    result = run("filter", "good.lm", "-o", "-", stdin="\x1b[2J\n")
    assert (result.status, result.out) == (2, "")

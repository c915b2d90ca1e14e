import gzip
import json
import os
import select
import signal
import subprocess
import sys
from functools import partial

import pytest
from conftest import A, in_new_process
from pytest import approx

import tallygram as tg
from tallygram.cli import output

TEXT = "red fox\nred fox\nred hen\n今天 好\n"


@pytest.fixture
def lm(run, write):
    result = run("train", write(TEXT), "-o", "m.lm", "--order", 3)
    assert (result.status, result.out) == (0, "")
    assert "13 tokens, 25 n-grams" in result.err
    return tg.load("m.lm")


def test_score_prints_a_line_for_each_line(lm, run):
    text, expected = (
        "red fox\r\n\n \nowl",
        approx(lm.score_batch(["red fox", "", "", "owl"]), abs=1e-6),
    )
    assert list(map(float, run("score", "m.lm", stdin=text).lines)) == expected
    assert [
        json.loads(x)["score"] for x in run("score", "m.lm", "--json", stdin=text).lines
    ] == expected
    explained = run("score", "m.lm", "-", "--explain", stdin=text).lines
    assert [float(line.split("\t")[0]) for line in explained] == expected
    assert explained[3].split("\t")[1].endswith("unknown")


def test_reports_in_json(lm, run, tmp_path):
    def ask(*arguments):
        return json.loads(run(*arguments, "--json").out)

    assert ask("eval", "m.lm", "text.txt") == vars(lm.evaluate("text.txt"))
    expected = {"kind": "ngram", "order": 3, "ngrams": [9, 9, 7], "tokenizer": "word"}
    expected |= {"bytes": (tmp_path / "m.lm").stat().st_size, "format_version": 1}
    assert ask("info", "m.lm").items() >= expected.items()
    assert ask("predict", "m.lm", "red", "-k", 1) == [
        {"token": "fox", "probability": lm.predict("red")[0][1]}
    ]
    assert ask("complete", "m.lm", "re", "--whole") == [
        c._asdict() for c in lm.complete("re", whole=True)
    ]
    assert ask("generate", "m.lm", "--seed", 4, "-n", 2)[0] == {"text": lm.generate(seed=4)}
    assert ask("count", "text.txt", "--prefix", "red", "-k", 1) == [
        {"ngram": ["red", "fox"], "count": 2}
    ]
    assert ask("vocab", "m.lm") == lm.vocabulary


def test_reports_in_text(lm, run):
    assert run("count", "text.txt", "-k", 1, "--order", 2).lines == ["<s> red\t3"]
    assert run("vocab", "m.lm").lines == lm.vocabulary
    assert run("predict", "m.lm", "red").lines[0].startswith("fox\t0.")
    assert run("complete", "m.lm", "今").lines[0].startswith("今天好\t0.")
    assert run("tokenize", "char", stdin=" a b\n\n").lines == ["a <0x20> b", ""]
    assert "discounts" in run("info", "m.lm").out
    assert run("eval", "m.lm", "text.txt").lines[0].startswith("perplexity")
    traced = run("generate", "m.lm", "red", "--temperature", 0, "--trace").lines
    assert [line.split("\t")[::2] for line in traced] == [
        ["<s> red", "fox"],
        ["red fox", "</s>"],
        ["red fox"],
    ]


def test_tokenize_knows_arpa_by_its_content(run, write):
    assert run("tokenize", write(A, "model.txt"), stdin="<s> red, fox").lines == ["red, fox"]


def test_json_has_no_infinity(run):
    run("train", "-o", "m.lm", "--smoothing", "mle", stdin=TEXT)
    assert json.loads(run("eval", "m.lm", "--json", stdin="owl").out)["perplexity"] is None


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("train text.txt", 2, "--output"),
        ("train text.txt -o x.lm --order 0", 2, "order must be"),
        ("train text.txt -o x.lm --encoding rot13", 2, "text encoding"),
        ("tokenize nothing text.txt", 2, "not a file"),
        ("train absent.txt -o x.lm", 1, "absent.txt: No such file"),
        ("train -o x.lm", 1, "standard input is empty"),
        ("train text.txt -o absent/x.lm", 1, "absent/x.lm: cannot write"),
        ("train text.txt -o .", 1, "folder"),
        ("train *.txt -o ./text.txt", 1, "one of the inputs"),
        ("train --vocab text.txt -o text.txt", 1, "one of the inputs"),
        ("convert m.lm m.lm", 1, "one of the inputs"),
        ("score text.txt text.txt", 1, "tallygram train"),
        ("eval m.lm m.lm", 1, "not text"),
    ],
)
def test_failures_say_why_and_change_nothing(arguments, status, message, lm, run, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(*arguments.split())
    assert (result.status, result.out) == (status, "")
    assert message in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_text_cannot_steer_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    output.say(["\x1b[2J\tok"])
    assert capsys.readouterr().out == "\\u001b[2J\tok\n"


def test_the_demo(run, write):
    for arguments in ([], [write(TEXT)]):
        result = run("demo", *arguments)
        assert result.status == 0
        assert all(part in result.out for part in ("Trained", "Scores", "Completions", "Generated"))


def test_help_imports_neither_numba_nor_numpy():
    for command in (["--help"], ["train", "--help"]):
        result = in_new_process("-X", "importtime", "-m", "tallygram", *command, text=True)
        assert "Usage" in result.stdout
        assert "click" in result.stderr
        assert "numpy" not in result.stderr
        assert "numba" not in result.stderr


def test_pipes_and_an_ascii_locale(tmp_path):
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    options, model = {"env": os.environ | plain, "check": True}, tmp_path / "模型.lm"
    in_new_process(
        "-m", "tallygram", "train", "-o", model, input=gzip.compress(TEXT.encode()), **options
    )
    result = in_new_process("-m", "tallygram", "complete", model, "今", **options)
    assert result.stdout.decode().startswith("今天好\t")


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_a_terminal_gets_progress_bars(write, tmp_path):
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "tallygram", "train", write(TEXT), "-o", tmp_path / "m.lm"]
    subprocess.run(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"Counting" in os.read(ours, 1 << 16)


@pytest.mark.parametrize("flags", [[], ["--explain"]])
def test_a_program_can_wait_for_each_answer(flags, write):
    command = [
        sys.executable,
        "-m",
        "tallygram",
        "score",
        write(A, "a.arpa"),
        "--threads=2",
        *flags,
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for line, score in ((b"red fox\n", -0.9), (b"fox red\n", -2.4)):
            process.stdin.write(line)
            process.stdin.flush()
            assert select.select([process.stdout], [], [], 120)[0]
            assert float(process.stdout.readline().split()[0]) == pytest.approx(score)


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="needs hang-ups")
def test_a_hang_up_leaves_no_temporary_files(tmp_path):
    flags = ["--memory", "1M", "--temp", tmp_path, "-o", tmp_path / "m.lm"]
    command = [sys.executable, "-m", "tallygram", "train", *flags]
    listening = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(command, stdin=subprocess.PIPE, preexec_fn=listening) as process:
        while not any(path.is_dir() for path in tmp_path.iterdir()):
            process.stdin.write(TEXT.encode() * 9999)
        process.send_signal(signal.SIGHUP)
        process.wait()
    assert not list(tmp_path.iterdir())


def test_a_grammar_has_no_orders(run, write):
    result = run("eval", write("public <s> = a b;", "g.jsgf"), "--by-order", stdin="a b")
    assert (result.status, result.out) == (2, "")

import io
import math
import pickle
from html.parser import HTMLParser

import pytest
from pytest import approx
from rich.console import Console

import tallygram as tg

HOSTILE = '<img src=x onerror="alert(1)"> [bold]&amp; \x1b[2J\x9b'


@pytest.fixture(scope="module")
def lm():
    return tg.train(["the red fox", "the red fox", "the red hen", HOSTILE], tokenizer="space")


def test_runs_cover_the_text_and_deepen_with_surprise(arpa):
    runs = arpa().explain(" red  owl\n\nfox ").runs()
    assert [run.text for run in runs] == [" ", "red", "  ", "owl", "", "\n\n", "fox", "", " "]
    shades = [run.shade for run in runs if run.tokens]
    assert shades == approx([score / 6 for score in (0.2, 1.2, 0.6, 1.0, 0.4)])


def test_the_parts_of_a_character_share_a_shade():
    rows = tg.train(["天a"] * 3, tokenizer="byte").explain("天a", eos=False)
    assert [(run.text, run.tokens) for run in rows.runs()] == [("天", [0, 1, 2]), ("a", [3])]
    assert rows.runs()[0].shade == approx(sum(row.score for row in rows[:3]) / -6)


def test_an_impossible_token_has_the_full_shade():
    rows = tg.train(["a b"], smoothing="mle").explain("a a", eos=False, k=3)
    assert (rows[1].score, rows.runs()[-1].shade) == (-math.inf, 1)
    assert rows.likelier == [[], [("b", 1)]]


def test_each_row_has_its_ngram_and_the_likelier_tokens(lm):
    rows = lm.explain("the red hen\nowl", k=3)
    assert rows.ngrams[2] == ["<s>", "the", "red", "hen"]
    assert rows.ngrams[4] == ["<unk>"]
    assert rows.likelier[:3] == [[], [], lm.predict("the red", 1)]
    assert rows.likelier[4] == lm.predict("", 3)
    copy = pickle.loads(pickle.dumps(rows))
    assert (copy, copy.runs(), copy.likelier) == (rows, rows.runs(), rows.likelier)


def test_text_stays_text_in_a_notebook(lm):
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, *dict(attributes)))
    parser.handle_data = text.append
    parser.feed(lm.explain(f"the {HOSTILE}", k=5)._repr_html_())
    assert set(tags) == {("div", "class", "style"), ("span", "style", "title")}
    assert "".join(text) == f"the {HOSTILE[:-5]}\\u001b[2J\\u009b↵"


def test_text_stays_text_in_a_terminal(lm):
    console = Console(file=io.StringIO(), force_terminal=True, color_system="truecolor", width=200)
    console.print(lm.explain(f"owl {HOSTILE}"))
    shown = console.file.getvalue()
    assert "48;2;255;" in shown
    assert "[bold]" in shown
    assert "\x1b[2J" not in shown
    assert "\x9b" not in shown


def test_score_shades_only_on_a_terminal(lm, run, monkeypatch):
    lm.save("m.lm")
    assert "↵" not in run("score", "m.lm", "--explain", stdin="the fox").out
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert "↵" in run("score", "m.lm", "--explain", stdin="the fox").lines[0]

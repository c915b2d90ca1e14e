import json
from pathlib import Path

import pytest
from conftest import in_new_process
from pytest import approx

import tallygram as tg
from tallygram.predictors.predictor import _CLASSES

FOLDER = Path(__file__).with_name("format1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_a_file_of_format_1_opens_whole(name, tmp_path):
    expected, lm = EXPECTED["models"][name], tg.load(FOLDER / name)
    lm.save(tmp_path / "again.lm")
    for model in (lm, tg.load(tmp_path / "again.lm")):
        assert model.info().items() >= expected["info"].items()
        assert model.score_batch(EXPECTED["texts"]) == approx(expected["scores"], abs=1e-3)
        assert model.tokenizer.encode(EXPECTED["texts"][0]) == expected["ids"]
        assert [chance for _, chance in model.predict("", 3)] == approx(expected["next"], 1e-3)


def test_every_kind_has_one():
    facts = [model["info"] for model in EXPECTED["models"].values()]
    parts = {part.split("-")[0] for fact in facts for part in fact.get("parts", ())}
    assert {fact["kind"] for fact in facts} | parts >= _CLASSES.keys()


def test_a_network_without_pytorch_asks_for_it():
    program = "import sys, tallygram; sys.modules['torch'] = None; tallygram.load(sys.argv[1])"
    result = in_new_process("-c", program, FOLDER / "mixture.lm")
    assert b"pip install 'tallygram[neural]'" in result.stderr.splitlines()[-1]

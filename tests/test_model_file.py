import copy
import errno
import multiprocessing
import os
import pickle
import random
import struct

import numpy as np
import pytest
from conftest import in_new_process, model_bytes, random_lines

import tallygram as tg
from tallygram.storage.columns import Packed
from tallygram.storage.floats import Floats

LINES = random_lines(0)


@pytest.fixture(scope="module")
def lm():
    return tg.train(LINES, order=3, case="lower")


@pytest.fixture
def saved(lm, tmp_path):
    lm.save(tmp_path / "m.lm")
    return tmp_path / "m.lm"


@pytest.mark.parametrize("bits", [0, 1, 7, 19, 32, 33, 57])
def test_packed_columns_keep_every_value(bits):
    for length in (0, 1, 64, 70_001):
        values = np.random.default_rng(bits).integers(0, 1 << bits, length)
        assert (Packed.of(values, (1 << bits) - 1)[:] == values).all()


@pytest.mark.parametrize("distinct", [1, 300, 10**6])
def test_coded_floats_lose_nothing(distinct):
    values = -np.random.default_rng(0).integers(0, distinct, 5000).astype(np.float32) / 7
    column = Floats.coded(values)
    assert column[:].tobytes() == values.tobytes()
    assert (column.codes is None) == (distinct > 5000)


@pytest.mark.parametrize("name", ["m.lm", "m", "m.lm.gz"])
def test_a_model_comes_back_whole(lm, name, tmp_path):
    lm.save(tmp_path / name)
    loaded = tg.load(tmp_path / name)
    assert model_bytes(loaded) == model_bytes(lm)
    assert loaded.info() == lm.info()
    assert loaded.score("W1 w0") == lm.score("w1 w0")


def test_content_picks_the_format(lm, tmp_path):
    lm.save(tmp_path / "m.ARPA")
    assert tg.load((tmp_path / "m.ARPA").rename(tmp_path / "m.lm")).info()["format_version"] is None


def test_any_damage_is_a_clear_error(saved):
    whole, choose = saved.read_bytes(), random.Random(0)
    for at in [*range(1, 40), len(whole) - 1, *choose.sample(range(len(whole)), 100)]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            saved.write_bytes(damaged)
            with pytest.raises(tg.TallygramError, match=r"m\.lm: .*(damaged|newer)"):
                tg.load(saved)


def test_damage_that_is_not_verified_cannot_crash(tmp_path):
    whole, choose, scored = (
        model_bytes(tg.train(LINES, order=3, tokenizer="space")),
        random.Random(0),
        0,
    )
    for trial in range(400):
        damaged = bytearray(whole)
        damaged[choose.randrange(24, len(whole))] = choose.choice(b"0129\xff\x7f")
        (path := tmp_path / f"{trial}.lm").write_bytes(damaged)
        try:
            model = tg.load(path, verify=False)
        except tg.TallygramError:
            continue
        scored += len(model.score_batch(LINES)) + len(model.predict("w0 w1"))
        model.distribution(model.start())
    assert scored


def test_a_newer_format_asks_for_an_upgrade(saved):
    whole = saved.read_bytes()
    saved.write_bytes(whole[:12] + struct.pack("<I", 99) + whole[16:])
    with pytest.raises(tg.TallygramError, match=r"format 99.*upgrade"):
        tg.load(saved)


def test_a_full_disk_leaves_the_old_file_and_nothing_else(lm, saved, monkeypatch):
    def fill(tree, file):
        file.write(b"part")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr("tallygram.storage.container.write", fill)
    with pytest.raises(OSError, match=r"No space.*m\.lm"):
        lm.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_killed_writer_leaves_the_old_file(saved):
    before = saved.read_bytes()
    script = (
        "import os, sys; from tallygram.storage.atomic import replacing\n"
        "with replacing(sys.argv[1]) as file: file.write(b'part'); file.flush(); os._exit(9)"
    )
    assert in_new_process("-c", script, saved).returncode == 9
    assert saved.read_bytes() == before


def test_an_open_model_outlives_its_file(lm, saved):
    opened = tg.load(saved)
    assert len(pickle.dumps(opened)) < 1000
    tg.train(["other text"]).save(saved)
    assert opened.score(LINES[0]) == pickle.loads(pickle.dumps(opened)).score(LINES[0])
    assert opened.score(LINES[0]) == lm.score(LINES[0])


def score_there(model, state):
    return model.score_batch(LINES * 20, threads=2)[:60].tolist(), model.advance(state, "w1")


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", {"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
def test_models_and_states_travel_to_other_processes(lm, saved, method):
    state = copy.deepcopy(lm.advance(lm.start(), "w0")[1])
    with multiprocessing.get_context(method).Pool(1) as pool:
        results = pool.starmap(score_there, [(lm, state), (tg.load(saved), state)])
    assert results == [score_there(copy.deepcopy(lm), state)] * 2


def test_the_file_depends_on_the_lines_alone(write, saved, tmp_path):
    train = ("-m", "tallygram", "train", "--order", 3, "--case", "lower", "-o", tmp_path / "b.lm")
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    in_new_process(*train, write("\n".join(LINES)), "--threads", 1, env=environment, check=True)
    assert (tmp_path / "b.lm").read_bytes() == saved.read_bytes()


def test_a_stored_tokenizer_cannot_be_overridden(saved):
    with pytest.raises(tg.OptionError, match="its own tokenizer"):
        tg.load(saved, tokenizer="char")

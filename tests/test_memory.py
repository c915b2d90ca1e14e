import gzip
import json
import random
from os import getpid

import pytest
from conftest import model_bytes, random_lines
from psutil import Process

import tallygram as tg
from tallygram.base import options
from tallygram.storage import spill

LINES = random_lines(0, 2500, 300, 12)


@pytest.fixture
def cramped(monkeypatch, tmp_path):
    """Options under which even this text is stored, and cut in many parts at every stage."""
    (tmp_path / "temp").mkdir()
    for name, value in {
        "storage.allowance._LEAST": 90_000,
        "recipes.placing._LEAST_ROOM": 60_000,
        "ngram.chunks.CHUNK": 200,
        "ngram.chunks._CONTEXTS": 700,
        "ngram.assembly._BUCKET_ROWS": 500,
        "text.files.BLOCK_BYTES": 4000,
        "text.corpus.BLOCK_BYTES": 4000,
    }.items():
        monkeypatch.setattr(f"tallygram.{name}", value)
    made, new_path = [], spill.Folder.new_path
    monkeypatch.setattr(spill.Folder, "new_path", lambda self: made.append(1) or new_path(self))
    yield {"memory": "1M", "temp": tmp_path / "temp"}
    assert made and not list((tmp_path / "temp").iterdir())


@pytest.mark.parametrize(
    "choices",
    [
        *({"smoothing": name, "order": 3} for name in options.SMOOTHINGS),
        *({"order": order} for order in (1, 2, 5, 14)),
        {"prune": "0,0,1,2"},
        {"prune": "1,1,1", "order": 3},
        {"prune": "0,5000", "order": 4},
        {"vocab_size": 50},
        {"tokenizer": "char", "order": 4},
        {"tokenizer": "bpe", "vocab_size": 290, "order": 3},
    ],
    ids=str,
)
def test_a_model_made_on_disk_is_the_same(cramped, choices):
    roomy = tg.train(LINES, **choices)
    assert model_bytes(tg.train(iter(LINES), **choices, **cramped)) == model_bytes(roomy)


def test_counts_and_one_very_common_pair(cramped):
    choose = random.Random(0)
    lines = [f"{line} of the end\t{choose.randint(0, 9)}" for line in LINES]
    for counts in (True, False):
        roomy = tg.train(lines, counts=counts)
        assert model_bytes(tg.train(lines, counts=counts, **cramped)) == model_bytes(roomy)


def test_a_corpus_that_fits_is_not_dealt(cramped, monkeypatch):
    monkeypatch.setattr("tallygram.recipes.placing._LEAST_ROOM", 4_000_000)
    monkeypatch.setattr("tallygram.storage.spill._USUAL_BATCH", 3000)
    monkeypatch.setattr("tallygram.ngram.sharding.SHARD_ROWS", 500)
    monkeypatch.delattr("tallygram.ngram.dealing._deal")
    lines = [f"{line}\t{len(line) % 3}" for line in LINES]
    for counts in (True, False):
        roomy = tg.train(lines, counts=counts)
        assert model_bytes(tg.train(lines, counts=counts, **cramped)) == model_bytes(roomy)


def test_indices_past_32_bits(cramped, monkeypatch, tmp_path):
    expected = model_bytes(lm := tg.train(LINES, prune="0,0,0,1"))
    lm.save(tmp_path / "m.arpa")
    imported = model_bytes(tg.load(tmp_path / "m.arpa"))
    monkeypatch.setattr("tallygram.base.arrays.NARROW", 1000)
    assert model_bytes(tg.train(LINES, prune="0,0,0,1", **cramped)) == expected
    assert model_bytes(tg.load(tmp_path / "m.arpa")) == imported


def test_arpa_is_read_and_written_within_the_allowance(cramped, run, monkeypatch):
    monkeypatch.setattr("tallygram.ngram.assembly._DIRECTORY_BYTES", 1)
    tg.train(LINES, tokenizer="space").save("a.arpa")
    flags = ["--memory", "1M", "--temp", cramped["temp"]]
    assert run("convert", "a.arpa", "a.lm", *flags).status == 0
    assert model_bytes(tg.load("a.lm")) == model_bytes(tg.load("a.arpa"))


def test_lmplz_takes_its_limit(cramped, run, write):
    flags = ["lmplz", "-o", 3, "--text", write("\n".join(LINES)), "--discount_fallback"]
    flags += ["--limit_vocab_file", write(" ".join(f"w{i}" for i in range(0, 300, 2)), "words")]
    assert run(*flags, "-S", "1M", "-T", cramped["temp"] / "prefix").out == run(*flags).out != ""


@pytest.mark.parametrize("fault", [tg.TallygramError, KeyboardInterrupt])
def test_the_folder_goes_on_failure(cramped, fault):
    def lines():
        yield from LINES * 20
        raise fault("stop")

    with pytest.raises(fault):
        tg.train(lines(), threads=1, **cramped)


def test_what_cannot_keep_the_promise_is_refused():
    with pytest.raises(tg.TallygramError, match=r"ensemble works in memory.*--memory 300M"):
        tg.train(LINES * 4, kind="ensemble", memory="10M")
    with pytest.raises(tg.OptionError, match="number of bytes"):
        tg.train(LINES, memory="lots")


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def test_a_cluster_makes_the_same_model(client, cramped, write):
    records = "\n".join(json.dumps({"text": f"{line}\n好"}) for line in LINES[:900])
    packed = gzip.compress("\n".join(LINES[:99]).encode())
    files = write("\ufeff" + "\r\n".join(LINES)), write(records, "b.txt"), write(packed, "c.gz")
    for source in (tg.read(*files), LINES):
        made = tg.train(source, order=4, cluster=client, **cramped)
        assert model_bytes(made) == model_bytes(tg.train(source, order=4))
    faulty = write("\n".join(LINES).encode() + b"\n\xff\n")
    with pytest.raises(tg.TallygramError, match=f"line {len(LINES) + 1}:"):
        tg.train(faulty, cluster=client.scheduler.address, **cramped)


def test_a_worker_that_dies_costs_only_time(client, cramped, write, monkeypatch):
    from tallygram.base.cluster import _Opaque

    calls, submit = [], _Opaque.submit

    def fatal(self, *arguments):
        calls.append(future := submit(self, *arguments))
        if len(calls) == 20:
            worker = next(iter(client.nthreads()))
            Process(client.run(getpid, workers=[worker])[worker]).kill()
        return future

    monkeypatch.setattr(_Opaque, "submit", fatal)
    made = tg.train(write("\n".join(LINES)), order=3, cluster=client, **cramped)
    assert len(calls) > 20 and model_bytes(made) == model_bytes(tg.train(LINES, order=3))

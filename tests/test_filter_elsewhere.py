"""`filter` on Parquet, behind URLs and on a cluster, and the recipe for `datasets`."""

import gzip
import os
import pickle
import re
import shutil
import threading
import time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from conftest import in_new_process
from test_filter import OUTPUTS, crawl, documents, jsonl, lm, records  # noqa: F401 - fixtures

import tallygram as tg
from tallygram.base.cluster import cluster_pool
from tallygram.recipes.filtering import scoring

# ruff: noqa: F811 - the fixtures again

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
fsspec = pytest.importorskip("fsspec")


def rich_table(texts):
    count = len(texts)
    columns = {
        "id": pa.array([2**64 - 1 - i for i in range(count)], pa.uint64()),
        "text": pa.array(texts, pa.large_string()),
        "when": pa.array(range(count), pa.timestamp("ns", "Asia/Tokyo")),
        "view": pa.array(texts, pa.string_view()),
        "price": [Decimal("1.10")] * count,
        "language": pa.array(["en"] * count).dictionary_encode(),
        "meta": [{"title": text, "tags": [1, None]} for text in texts],
    }
    table = pa.table(columns, metadata={"licence": "cc-by"})
    return table.cast(
        table.schema.set(0, table.schema[0].with_nullable(False).with_metadata({"a": "b"}))
    )


@pytest.mark.parametrize("field", [None, "meta.title"])
def test_parquet_keeps_its_rows_schema_and_metadata(lm, field):
    texts = [None, *documents(1)]
    pq.write_table(rich_table(texts), "a.parquet", row_group_size=7, compression="zstd")
    source, scores = pq.read_table("a.parquet"), lm.perplexity_batch(t or "" for t in texts)
    tg.filter(lm, "a.parquet", "all.parquet", field=field, cutoffs="10,20")
    labelled = pq.read_table("all.parquet")
    assert labelled.select(source.column_names).schema.equals(source.schema, check_metadata=True)
    assert labelled["perplexity"].to_pylist() == [None, *scores[1:]]
    assert pq.read_metadata("all.parquet").row_group(0).column(0).compression == "ZSTD"
    tg.filter(lm, "all.parquet", "best.parquet", field=field, keep="25%")
    best = np.sort(np.argsort(scores, kind="stable")[:10])
    kept = pq.read_table("best.parquet")
    assert kept.select(source.column_names).to_pylist() == [source.to_pylist()[i] for i in best]
    assert kept["previous_perplexity"] == kept["perplexity"]


@pytest.mark.parametrize(("unit", "time"), [("us", 253_402_214_400_000_000), ("ns", 1)])
def test_sparks_times_keep_far_dates_and_nanoseconds(lm, unit, time):
    kind = pa.timestamp(unit)
    table = pa.table(
        {"text": ["w0"], "t": pa.array([time], kind), "l": pa.array([[time]], pa.list_(kind))}
    )
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    tg.filter(lm, "a.parquet", "out.parquet")
    copy = pq.read_table("out.parquet", coerce_int96_timestamp_unit=unit)
    assert copy["t"][0].value == copy["l"][0][0].value == time


def test_parquet_with_no_rows_left_is_still_parquet(lm):
    pq.write_table(pa.table({"text": ["w0"]}), "a.parquet")
    tg.filter(lm, "a.parquet", "none.parquet", max_perplexity=1)
    tg.filter(lm, "none.parquet", "again.parquet", keep="50%")
    assert pq.read_table("again.parquet").shape == (0, 3)


def test_a_pandas_index_that_is_only_a_range_is_kept(lm):
    pandas = pytest.importorskip("pandas")
    index = pandas.RangeIndex(101, 109, 2, name="id")
    frame = pandas.DataFrame({"text": ["x y", "w0", "y z", "w0 w0"]}, index)
    frame.to_parquet("a.parquet", row_group_size=3)
    tg.filter(lm, "a.parquet", "b.parquet", keep="50%")
    assert pandas.read_parquet("b.parquet")["text"].to_dict() == {103: "w0", 107: "w0 w0"}


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_is_not_overwritten_by_what_is_read_from_it(lm, crawl, kind):
    before = (path := Path(shutil.make_archive("all", kind, "crawl"))).read_bytes()
    with pytest.raises(tg.TallygramError, match="one of the inputs"):
        tg.filter(lm, f"{kind}://**/b.jsonl::{path}", path)
    assert path.read_bytes() == before


def test_parquet_errors(lm, write):
    pq.write_table(pa.table({"text": ["w0"], "n": [1]}), "a.parquet")
    pq.write_table(pa.table({"text": [b"w0", b"\xff"]}), "b.parquet")
    pq.write_table(pa.table({"text": ["w0"]}), "c.parquet")
    write(Path("a.parquet").read_bytes()[:-20], "cut.parquet")
    for files, output, field, message in [
        ("a.parquet", "out", "body", "a.parquet has no single column 'body'; choose among 'text'"),
        ("a.parquet", "out", "n", "holds 'int64', not text"),
        ("b.parquet", "out", None, "b.parquet, row 2"),
        ("cut.parquet", "out", None, "cut.parquet: the file is damaged"),
        ("a.parquet", "out.jsonl", None, "a.parquet is Parquet, but out.jsonl is JSONL"),
        ("a.parquet", "out.txt", None, "a.parquet is Parquet, but out.txt is text"),
        ("[ac].parquet", "out.parquet", None, "c.parquet has other columns"),
    ]:
        with pytest.raises(tg.TallygramError, match=message):
            tg.filter(lm, files, output, field=field)
        assert not Path(output).exists()


def test_other_commands_read_parquet(lm, write):
    pq.write_table(rich_table(texts := documents(1)), "a.parquet", row_group_size=7)
    assert list(tg.read(write(gzip.compress(Path("a.parquet").read_bytes())))) == texts
    assert lm.evaluate("a.parquet").tokens == lm.evaluate(texts).tokens


@pytest.fixture
def memory():
    yield (system := fsspec.filesystem("memory"))
    system.store.clear()


def test_urls_in_and_out(lm, crawl, memory, tmp_path):
    memory.put("crawl", "/web", recursive=True)
    tg.filter(lm, f"file://{tmp_path}/crawl/*.jsonl", "whole.jsonl", keep="30%")
    counts = [
        tg.filter(lm, "memory://web/*.jsonl", "memory://out", keep="30%").resumed for _ in "12"
    ]
    assert counts == [0, 3]
    assert b"".join(map(memory.cat, OUTPUTS)) == Path("whole.jsonl").read_bytes()
    tg.filter(lm, "memory://web/*.jsonl", "memory://all.jsonl.gz", keep="30%")
    assert gzip.decompress(memory.cat("all.jsonl.gz")) == Path("whole.jsonl").read_bytes()
    memory.pipe("/web/b.jsonl", b"{")
    with pytest.raises(tg.TallygramError, match=r"^memory:///?web/b\.jsonl, line 1"):
        tg.filter(lm, "memory://web/*.jsonl", "memory://out", keep="30%")
    with pytest.raises(tg.TallygramError, match="one of the inputs"):
        tg.filter(lm, "memory://web/*.jsonl", "memory://web")


class Guarded(fsspec.get_filesystem_class("memory")):
    """A store whose paths are whole URLs, and whose errors repeat them."""

    protocol = "guarded"

    @classmethod
    def _strip_protocol(cls, path):
        return path

    def get_file(self, path, *more):
        if "locked" in path:
            raise RuntimeError(f"403 for {path}")
        super().get_file(path, *more)


def test_credentials_in_a_url_are_never_repeated(lm, run, memory, tmp_path):
    fsspec.register_implementation("guarded", Guarded, clobber=True)
    said = ""
    for name, content in {
        "good": b'{"text": "w0"}',
        "bad": b"{",
        "locked": b"",
        "absent": None,
    }.items():
        url = f"guarded://me:SECRET@host/{name}.jsonl?signature=SECRET"
        if content is not None:
            Guarded().pipe_file(url, content)
        result = run("filter", "good.lm", url, "-o", "out/")
        assert result.status == (name != "good")
        assert name == "good" or f"guarded://host/{name}.jsonl" in result.err
        said += result.out + result.err
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert len(records("out/good.jsonl")) == 1
    assert "SECRET" not in said + "".join(str(path) + path.read_text() for path in files)


def test_a_cluster_writes_the_same_files_though_a_worker_dies(lm, write, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(scoring, "_TRAVELLING_BYTES", 1000)
    other, names = tg.train(random := documents(7), order=2), [f"{i}.jsonl" for i in range(12)]
    for i, name in enumerate(names):
        write(jsonl(documents(i) + random), name)
    choices = {"keep": "30%", "against": other}
    here = tg.filter(lm, names, "here", **choices)
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        write("{", "bad.jsonl")
        with pytest.raises(tg.TallygramError, match=r"^bad\.jsonl, line 1"):
            tg.filter(lm, [names[0], "bad.jsonl"], "bad", cluster=cluster.scheduler_address)
        victim, done = min(client.run(os.getpid).values()), threading.Event()

        def kill_once_work_has_begun():
            while not any(Path().glob("there/.*/work/*.scores")) and not done.wait(0.002):
                pass
            os.kill(victim, 9)

        (killer := threading.Thread(target=kill_once_work_has_begun)).start()
        try:
            there = tg.filter(lm, names, "there", cluster=client, **choices)
        finally:
            done.set()
            killer.join()
    assert there == here
    assert all(Path("here", n).read_bytes() == Path("there", n).read_bytes() for n in names)


def test_the_recipe_for_datasets(lm, write, tmp_path):
    pytest.importorskip("datasets")
    page = (Path(__file__).parents[1] / "docs/filtering.md").read_text("utf-8")
    script = write(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], "recipe.py")
    write(jsonl(texts := [*documents(4), ""]), "crawl.jsonl")
    environment = os.environ | {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    for model in (lm, tg.train(documents(5))):  # the second must not get the first one's cache
        if model is not lm:
            model.save("good.lm")
        result = in_new_process(script, env=environment, text=True)
        assert result.returncode == 0, result.stderr
        found = pq.read_table("scored.parquet")["perplexity"].to_pylist()
        assert found == [*model.perplexity_batch(texts[:-1]), None]
    assert len(pickle.dumps(tg.load("good.lm"))) < 500


@pytest.mark.parametrize("cache", ["simplecache", "filecache"])
def test_a_cached_url_is_still_its_file(lm, cache, tmp_path):
    (path := tmp_path / "in.txt").write_text("w0 w1\nw2\n")
    with pytest.raises(tg.TallygramError, match="one of the inputs"):
        tg.filter(lm, f"{cache}::{path.as_uri()}", path, keep="50%")
    tg.filter(lm, path, f"{cache}::memory://{cache}/out.txt", max_perplexity=1e9)
    assert fsspec.filesystem("memory").cat(f"/{cache}/out.txt") == path.read_bytes()


def test_parquets_checksums_are_checked(lm, tmp_path):
    options = {"compression": "none", "write_page_checksum": True}
    pq.write_table(pa.table({"text": ["red fox"]}), path := tmp_path / "a.parquet", **options)
    path.write_bytes(path.read_bytes().replace(b"fox", b"fax"))
    with pytest.raises(tg.TallygramError, match="damaged"):
        tg.filter(lm, path, tmp_path / "b.parquet")


def slow_or_bad(path):
    if path is None:
        time.sleep(0.2)
        raise tg.TallygramError("bad record")
    time.sleep(1)
    path.touch()


def test_a_failed_run_leaves_no_task_running_on_the_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")

    with distributed.Client(
        processes=False, threads_per_worker=2, dashboard_address=None
    ) as client:
        with pytest.raises(tg.TallygramError), cluster_pool(client) as workers:
            workers.run(slow_or_bad, [None, tmp_path / "late"])
        assert (tmp_path / "late").exists()

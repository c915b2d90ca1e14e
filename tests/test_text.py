import bz2
import gzip
import json
import lzma
import random
import sys

import numpy as np
import pyarrow
import pytest
from conftest import A, model_bytes, random_lines
from xopen import xopen

import tallygram as tg
from tallygram.text.strings import joined_lines

LINES = ["red fox", "今天 不 下雨", "café au lait"]
CLEAN = "\n".join(LINES) + "\n"


@pytest.mark.parametrize("tokenizer", ["word", "space", "char", "byte"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n", 1),
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        "\n" + CLEAN.replace("\n", " \t\n  \n\n "),
    ],
)
def test_files_as_people_save_them(text, tokenizer, write):
    clean = tg.train(LINES, tokenizer=tokenizer)
    assert model_bytes(tg.train(write(text), tokenizer=tokenizer)) == model_bytes(clean)
    assert clean.evaluate(write(text)) == clean.evaluate(LINES)


@pytest.mark.parametrize("name", ["a.gz", "a.bz2", "a.xz", "a.zst", "A.TXT", "语 料 [1].txt"])
def test_compression_and_names(name, tmp_path):
    with xopen(tmp_path / name, "wb") as file:
        file.write(CLEAN.encode())
    assert list(tg.read(tmp_path / name)) == LINES
    assert list(tg.read((tmp_path / name).rename(tmp_path / "plain"))) == LINES


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_a_compressed_file_that_is_cut_short(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    with xopen(path, "wb") as file:
        file.write("\n".join(random_lines(0, 3000)).encode())
    whole = path.read_bytes()
    for size in (len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(tg.TallygramError, match=f"a.{suffix}: .* cut short"):
            tg.train(path)


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_concatenated_archives_are_read_whole(module, write):
    assert list(tg.read(write(module.compress(b"a\n") + module.compress(b"b\n")))) == ["a", "b"]


@pytest.mark.parametrize(("encoding", "line"), [("gb18030", 2), ("utf-16", 1), ("utf-16-le", 1)])
def test_other_encodings_need_the_option(encoding, line, write):
    path = write(CLEAN.encode(encoding))
    assert list(tg.read(path, encoding=encoding)) == LINES
    with pytest.raises(tg.TallygramError, match=f"text.txt, line {line}: .*--encoding"):
        tg.train(path)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_wide_text_that_could_pass_for_utf8(encoding, write):
    with pytest.raises(tg.TallygramError, match="--encoding"):
        tg.train(write("red fox\nred hen\n".encode(encoding)))


def test_a_bad_byte_far_into_a_file_names_its_line(write):
    path = write(b"red fox\n" * 200_000 + b"\xff\n")
    for encoding in (None, "ascii"):
        with pytest.raises(tg.TallygramError, match="line 200001"):
            tg.train(path, encoding=encoding)


@pytest.mark.parametrize("text", ["a b\rc d\r", "a b\rc d"])
def test_lines_that_end_in_cr_alone(text, write):
    with pytest.raises(tg.TallygramError, match="CR alone"):
        tg.train(write(text))


def test_every_kind_of_source(write, tmp_path):
    paths = [write(line, f"part{i}.txt") for i, line in enumerate(LINES)]
    with write(CLEAN).open(encoding="utf-8") as file:
        sources = [paths, str(tmp_path / "part*"), tg.read(*paths), iter(LINES), [CLEAN], file]
        assert {model_bytes(tg.train(source)) for source in sources} == {
            model_bytes(tg.train(LINES))
        }


def test_lines_longer_than_a_block_are_whole(write):
    lm = tg.train(write("z" * 10**6 + "\n" + "汉" * 10**6), order=3)
    assert lm.info()["tokens"] == 10**6 + 3
    assert lm.vocabulary[3:] == ["汉", "z" * 10**6]


@pytest.mark.parametrize("name", ["a.jsonl", "a.txt"])
def test_jsonl_is_recognised(name, write):
    records = [{"text": "a\nb", "meta": {"title": "t"}}, {"text": "", "meta": {"title": "u"}}]
    path = write("".join(json.dumps(record) + "\r\n" for record in records), name)
    assert list(tg.read(path)) == ["a\nb", ""]
    assert list(tg.read(path, field="meta.title")) == ["t", "u"]
    assert list(tg.read(path, field="")) == [json.dumps(record) for record in records]


@pytest.mark.parametrize(
    ("record", "cause"),
    [('{"body": "a"}', "'body' with --field"), ('{"text": 1}', "not text"), ("{", "not JSON")],
)
def test_a_bad_record_names_its_line(record, cause, write):
    with pytest.raises(tg.TallygramError, match=f"a.jsonl, line 2: .*{cause}"):
        tg.train(write('{"text": "a"}\n' + record, "a.jsonl"))


def test_what_is_not_text_makes_no_junk_model(write, tmp_path):
    tg.train(LINES).save(tmp_path / "m.lm")
    for source, cure in [
        (write(A, "a.arpa"), "is a language model"),
        (tmp_path / "m.lm", "is a language model"),
        (write("\n \n", "blank.txt"), "blank.txt is empty"),
        (write('[\n {"text": "a"}\n]', "a.json"), "one record a line"),
        (write('{"text": "a"}\n{', "cut.txt"), "line 2: not JSON"),
        ([], "is empty"),
        (tmp_path, "is a folder"),
        ([str(write(CLEAN))], r"tallygram.read\("),
        ([["red", "fox"]], "join tokens"),
        ([b"red fox"], "decode bytes"),
        ({"text": ["red fox"]}, "a column of texts, not a whole dict"),
        (pyarrow.table({"text": ["red fox"]}), "a column of texts"),
        (["a", "\ud800"], "line 2"),
    ]:
        with pytest.raises(tg.TallygramError, match=cure):
            tg.train(source)
    with pytest.raises(FileNotFoundError, match="put text in a list"):
        tg.train("red fox")


@pytest.mark.parametrize("scale", [1, 10**9])
def test_held_out_text_may_have_counts_too(scale):
    log, held_out = [f"{line}\t2" for line in random_lines(0)], random_lines(1, 20)
    counted = [f"{line}\t{scale * (i % 3)}" for i, line in enumerate(held_out)]
    plain = [line for i, line in enumerate(held_out) for _ in range(i % 3)]
    a, b = (
        tg.train(log, counts=True, tune=t, smoothing="jelinek-mercer") for t in (counted, plain)
    )
    assert a.info()["weights"] == pytest.approx(b.info()["weights"], abs=0.03)


def test_strings_of_every_width_become_pythons_utf8():
    choose = random.Random(0)
    edges = [
        0,
        10,
        0x7F,
        0x80,
        0xFF,
        0x100,
        0x7FF,
        0x800,
        0xD7FF,
        0xE000,
        0xFFFF,
        0x10000,
        0x10FFFF,
    ]
    texts = [
        "".join(map(chr, choose.choices(edges[:n], k=k))) for n in range(1, 14) for k in range(9)
    ]
    texts += ["".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000, 7)])), np.str_("é")]
    sizes, data = list(map(sys.getsizeof, texts)), "\n".join([*texts, ""]).encode()
    assert joined_lines(texts) == (data, data.count(b"\n"))
    assert list(map(sys.getsizeof, texts)) == sizes
    for bad in ("\ud800", "😀\udfff", b"a", None):
        assert joined_lines(["é", bad]) == 1

import json
import pickle
import random
from collections import Counter
from itertools import pairwise

import pytest
import regex
import tokenizers
from conftest import random_lines

import tallygram as tg
from tallygram.tokenizers.bpe.words import PADDING, pattern_of, word_bounds, word_classes

WORDS = r"[ \t'’]?\p{L}+|[ \t]?\d+|[ \t]?[^ \t\p{L}\d]+|[ \t]+"
AWKWARD = [
    "  red\t\tfox\n² ▁👩‍🔧",
    "",
    "\n",
    "<0x41><s></s><unk>",
    "a\r\n\n\0'b ''c ’d",
    "\ufeff\x85 \U0010ffff",
]


def random_texts(seed, alphabet, count=30):
    choose = random.Random(seed)
    return ["".join(choose.choices(alphabet, k=choose.randint(1, 30))) for _ in range(count)]


def naive(lines, steps, byte_level):
    """The merges with their counts, and how each word ends up cut."""
    counts = Counter(word for line in lines for word in regex.findall(WORDS, line.strip()))
    cuts = {
        w: [bytes([b]) for b in w.encode()] if byte_level else [c.encode() for c in w]
        for w in counts
    }
    merges = []
    while len(merges) < steps:
        pairs = Counter()
        for word, cut in cuts.items():
            for pair in pairwise(cut):
                pairs[pair] += counts[word]
        if not pairs:
            break
        best = min(pairs, key=lambda pair: (-pairs[pair], pair))
        merges.append((b"".join(best), pairs[best]))
        for cut in cuts.values():
            for i, _ in enumerate(cut):
                if tuple(cut[i : i + 2]) == best:
                    cut[i : i + 2] = [b"".join(best)]
    return merges, cuts


def learned(lines, **options):
    merges = []
    return tg.train_tokenizer(lines, trace=merges.append, **options), merges


def theirs(path):
    loaded = tokenizers.Tokenizer.from_file(str(path))
    return loaded.compile() if hasattr(loaded, "compile") else loaded


@pytest.mark.parametrize("byte_level", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_merges_and_cuts_are_those_of_a_naive_trainer(seed, byte_level):
    lines = random_texts(seed, ["ab", "aab ", "abc中文é  \t'1,"][seed % 3])
    lines += lines[:3] * 3000 * (seed % 2)  # so that rare pairs start under the floor
    tokenizer, merges = learned(lines, vocab_size=280 + 30 * seed, byte_level=byte_level)
    first = len(tokenizer.vocabulary) - len(merges)
    expected, cuts = naive(lines, 280 + 30 * seed - first, byte_level)
    surfaces = tokenizer.codec.surfaces
    assert list(zip(surfaces[first:], [m.occurrences for m in merges], strict=True)) == expected
    assert {word: [surfaces[i] for i in tokenizer.encode(word)] for word in cuts} == cuts


def test_worked_examples(run):
    rows = run("tokenizer", "train", "-o", "t.json", "--trace", stdin="aaabaaaccde").lines
    assert rows[:3] == [
        "a a\t4\taa a b aa a c c d e",
        "aa a\t2\taaa b aaa c c d e",
        "aaa b\t1\taaab aaa c c d e",
    ]
    assert learned(["dcba"])[1][0][:2] == ("b", "a")


def test_line_order_threads_and_counts_change_nothing(monkeypatch):
    lines = random_texts(0, "abcd中 ", 3000)
    expected = tg.train_tokenizer(lines * 2, 900, threads=1).codec.file
    assert tg.train_tokenizer((lines * 2)[::-1], 900, threads=3).codec.file == expected
    assert tg.train_tokenizer([f"{x}\t2" for x in lines], 900, counts=True).codec.file == expected


@pytest.mark.parametrize("byte_level", [False, True])
@pytest.mark.parametrize("corpus", [["red fox"], random_texts(1, "ab'中文 \t1.<>0x", 300)])
def test_any_string_comes_back_and_hugging_face_agrees(corpus, byte_level, tmp_path):
    tg.train_tokenizer(corpus, 500, byte_level=byte_level).save(tmp_path / "t.json")
    ours, other = tg.load_tokenizer(tmp_path / "t.json"), theirs(tmp_path / "t.json")
    assert ours.name == "bpe"
    assert len(ours.vocabulary) <= 500
    choose = random.Random(0)
    everywhere = [
        chr(choose.choice([choose.randrange(0xD800), choose.randrange(0xE000, 0x110000)]))
        for _ in range(99)
    ]
    texts = (
        AWKWARD
        + random_texts(2, "ab'’中文新 \t\n\xa01².<>\u0301", 300)
        + random_texts(3, everywhere)
    )
    for text in texts:
        assert ours.decode(ours.encode(text)) == other.decode(ours.encode(text)) == text
        assert ours.encode(text) == other.encode(text).ids
    assert ours.encode_batch(texts, threads=2) == list(map(ours.encode, texts))
    assert pickle.loads(pickle.dumps(ours)).encode_batch(texts[7:9])[1] == ours.encode(texts[8])


def test_an_edited_file_is_left_to_hugging_face(tmp_path):
    document = json.loads(tg.train_tokenizer(["red fox"]).codec.file)
    (tmp_path / "t.json").write_text(json.dumps(document | {"normalizer": {"type": "Lowercase"}}))
    assert tg.load_tokenizer(tmp_path / "t.json").tokenize("RED") == ["red"]


def test_characters_stay_whole_until_there_is_no_room():
    text = ["今天今天不下雨"]
    assert tg.train_tokenizer(text, 262).tokenize("今天下") == ["今天", "下"]
    assert tg.train_tokenizer(text, 258).tokenize("今下") == ["今", "<0xE4>", "<0xB8>", "<0x8B>"]
    with pytest.raises(tg.OptionError, match="from 256"):
        tg.train_tokenizer(text, 255)


def test_merges_can_be_kept_inside_jieba_words():
    text = ["今天不下雨 red fox"] * 3
    assert tg.train_tokenizer(text).tokenize(text[0])[0] == "今天不下雨"
    assert tg.train_tokenizer(text, jieba=True).tokenize(text[0]) == [
        "今天",
        "不下雨",
        " red",
        " fox",
    ]


def test_long_runs_and_a_full_cache(monkeypatch):
    monkeypatch.setattr("tallygram.tokenizers.bpe.encoding._SLOTS", (64, 64, 128))
    han = "".join(random.Random(0).choices([chr(0x4E00 + i) for i in range(50)], k=300_000))
    tokenizer = tg.train_tokenizer(["z" * 10**6, han], 3000)
    assert max(len(token.encode()) for token in tokenizer.vocabulary) == 256
    for text in ("z" * 10**6, han, *random_lines(0)):
        assert tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize("seed", range(6))
def test_words_are_those_of_the_files_pattern_however_long(seed):
    choose, alphabet = random.Random(seed), "aZ中𠀀é\u0301'’ \u3000\t\0\n1²٣.—👩@[`{/:"
    runs = (choose.choice(alphabet) * choose.choice([1, 1, 1, 2, 3, 21, 70]) for _ in range(2000))
    text, classes = "".join(runs), word_classes()
    bounds = word_bounds(text.encode() + PADDING, classes)
    words = [text.encode()[start:end] for start, end in pairwise(bounds)]
    assert words == [word.encode() for word in regex.findall(pattern_of(classes), text)]


def test_words_of_every_length_are_cut_as_hugging_face_cuts_them(tmp_path):
    choose = random.Random(0)
    words = [
        "".join(choose.choices("aab中", k=n)) for n in [*range(1, 40), 254, 255, 256, 4200] * 3
    ]
    (ours := tg.train_tokenizer(words[:50], 600)).save(tmp_path / "t.json")
    expected = [theirs(tmp_path / "t.json").encode(word).ids for word in words]
    assert ours.encode_batch(words * 9) == expected * 9


def test_a_rare_character_gives_its_place_to_a_merge_only_when_places_are_short():
    assert "龘" not in tg.train_tokenizer([*random_texts(0, "abcd", 5000), "龘"], 300).vocabulary
    assert "龘" in tg.train_tokenizer(["abcd"] * 50_000 + ["龘"], 300).vocabulary

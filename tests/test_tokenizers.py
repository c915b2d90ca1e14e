import pickle
import random
import re
import unicodedata

import numpy as np
import pytest
from conftest import model_bytes

import tallygram as tg
from tallygram.tokenizers.vocabulary import Vocabulary

ALPHABET = "ab1 \t\0\v.,'-<>/sé\u0301中。😀\u200d\x85\xa0\x1c"


def random_texts(count=300):
    choose = random.Random(0)
    return ["".join(choose.choices(ALPHABET, k=choose.randint(0, 40))) for _ in range(count)]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Hello, world!", "Hello , world !"),
        ("don't say 'well-known' -- rock-", "don't say ' well-known ' -- rock -"),
        ("$1,000.50, 3. mp3... a.b", "$ 1,000.50 , 3 . mp3 ... a . b"),
        ("今天不下雨。iPhone 15很好", "今 天 不 下 雨 。 iPhone 15 很 好"),
        ("नमस्ते दुनिया", "नमस्ते दुनिया"),
        ("ดีมาก コーヒー 한국어 말", "ดี ม า ก コ ー ヒ ー 한국어 말"),
        ("cafe\u0301\xa0a\u3000b\vc\0d\re", "café a b c d e"),
        ("👩‍🔧👍🏽🇫🇷🇯🇵", "👩‍🔧 👍🏽 🇫🇷 🇯🇵"),
        ("<s>sale</s>", "< s > sale < / s >"),
    ],
)
def test_word_splits(text, tokens):
    assert tg.load_tokenizer("word").tokenize(text) == tokens.split(" ")


@pytest.mark.parametrize(
    "text",
    [
        'He said, "It\'s $3.50 (or so)!" and/or left...',
        "今天不下雨。他说：“好！”用iPhone吧",
        "The dogs' bowl, 'tis said: 50% off?",
        "At 10:30, see www.baidu.com or a@b.org. Then: 5 + 3 in C++ or C# and #tag",
        "Costs fell. net income rose in 1990: 5 more, or a + b + c + d",
    ],
)
def test_words_are_joined_as_they_were_written(text):
    tokenizer = tg.train([text]).tokenizer
    assert tokenizer.decode(tokenizer.encode(text)) == text


def test_space_char_and_byte_agree_with_python():
    space, char, byte = map(tg.load_tokenizer, ("space", "char", "byte"))
    for text in random_texts():
        composed = unicodedata.normalize("NFC", text)
        assert space.tokenize(text) == re.findall(r"[^ \t\0\v]+", text)
        assert char.tokenize(text) == list(composed)
        assert char.decode(char.encode(text)) == composed
        assert len(byte.tokenize(text)) == len(text.encode())
        assert byte.decode(byte.encode(text)) == text


def test_word_loses_nothing_but_blanks():
    word = tg.load_tokenizer("word")
    for text in random_texts():
        expected = re.sub(r"[\s\0]", "", unicodedata.normalize("NFC", text))
        assert "".join(word.tokenize(text)) == expected


def test_tokens_of_every_length_keep_their_own_ids():
    words = ["x" * length + end for length in range(70) for end in "ab"]
    words += [f"{'p' * 17}{i}{'q' * 9}" for i in range(70_000)] + ["z" * 5_000_000]
    tokenizer = pickle.loads(pickle.dumps(tg.train(words, order=1, tokenizer="space").tokenizer))
    assert len(tokenizer.vocabulary) == len(words) + 3
    assert tokenizer.decode(tokenizer.encode(" ".join(words))) == " ".join(words)
    assert tokenizer.encode("x" * 30) == [tokenizer.vocabulary.unknown]


def test_the_vocabulary_is_a_sequence_commonest_first():
    vocabulary = tg.train(["b c a c"]).vocabulary
    assert list(vocabulary) == ["<unk>", "<s>", "</s>", "c", "a", "b"]
    assert (vocabulary[-1], vocabulary.index("a"), vocabulary.index("<unk>")) == ("b", 4, 0)
    assert "d" not in vocabulary
    with pytest.raises(ValueError, match="not in the vocabulary"):
        vocabulary.index("d")


def test_a_byte_model_knows_every_byte():
    lm = tg.train(["abc"], tokenizer="byte")
    assert lm.evaluate(["今天不下雨。"]).unknown == 0
    assert lm.evaluate(["今天不下雨。"]).tokens == 19
    assert lm.vocabulary.index("<0xE4>") == lm.tokenizer.encode("今")[0]


def test_markers_in_spaced_text():
    def train(text, **options):
        return tg.train(text.split("\n"), tokenizer="space", **options)

    assert model_bytes(train(" <s> red fox </s> \n<s> </s>")) == model_bytes(train("red fox"))
    assert model_bytes(train("a <s> b </s> c")) == model_bytes(train("a <unk> b <unk> c"))
    assert train("<s> a <unk> </s>", case="upper").vocabulary[3:] == ["A"]
    assert train("<s>a b</s>").vocabulary[3:] == ["<s>a", "b</s>"]
    bigrams = dict(tg.count(["the <unk> ran", "the fox ran"], order=2, tokenizer="space"))
    assert bigrams["the", "<unk>"] == 1
    assert ("the", "ran") not in bigrams


@pytest.mark.parametrize("tokenizer", ["word", "space"])
@pytest.mark.parametrize("blank", "\v\0\r")
def test_odd_blanks_separate_in_training_and_scoring(tokenizer, blank):
    lm = tg.train([f"red{blank}fox"], tokenizer=tokenizer)
    assert lm.vocabulary[3:] == ["fox", "red"]
    assert lm.score(f"red{blank}fox") == lm.score("red fox")


@pytest.mark.parametrize("case", ["lower", "upper"])
def test_case_changes_as_python_changes_it(case):
    text = "İstanbul ΟΔΟΣ Σ Straße Привет ǅ"
    tokenizer = tg.load_tokenizer("space", case=case)
    assert tokenizer.tokenize(text) == getattr(text, case)().split()


@pytest.mark.parametrize(
    ("text", "options", "spans"),
    [
        ("İstanbul x", {"case": "lower"}, [(0, 8), (9, 10)]),
        (" cafe\u0301 中 x", {}, [(1, 6), (7, 8), (9, 10)]),
        ("ﬁn ㄱㅏ ½", {"normalize": "nfkc"}, [(0, 2), (3, 5), (6, 7), (6, 7), (6, 7)]),
        ("é!", {"tokenizer": "byte"}, [(0, 1), (0, 1), (1, 2)]),
    ],
)
def test_spans_are_in_the_text_as_given(text, options, spans):
    assert [row.span for row in tg.train([text], **options).explain(text, eos=False)] == spans


def test_a_model_splits_by_its_stored_tables(tmp_path, monkeypatch):
    tg.train(["Ab, cd"], case="lower").save(tmp_path / "m.lm")
    monkeypatch.setattr("tallygram.tokenizers.tabular.rules_for", None)
    assert tg.load(tmp_path / "m.lm").tokenizer.tokenize("É,x") == ["é", ",", "x"]


def test_ids_need_a_vocabulary_and_must_be_in_it():
    with pytest.raises(tg.TallygramError, match="until a model is trained"):
        tg.load_tokenizer("word").encode("a")
    with pytest.raises(tg.OptionError, match="from 0 to 3"):
        tg.train(["a"]).tokenizer.decode([4])


@pytest.mark.parametrize("name", ["word", "space", "char", "byte", "jieba"])
def test_a_batch_is_encoded_as_its_texts_are(name):
    choose, alphabet = (
        random.Random(0),
        ["a", "B", "1", ".", "'", " ", "\n", "今天", "e\u0301", "<s>"],
    )
    texts = ["".join(choose.choices(alphabet, k=choose.randint(0, 9))) for _ in range(1500)]
    tokenizer = tg.train(texts[:50], tokenizer=name, case="lower").tokenizer
    for batch in (texts, [text.replace("\n", "") for text in texts], [], [""]):
        assert tokenizer.encode_batch(batch) == list(map(tokenizer.encode, batch))


@pytest.mark.parametrize("prefix", [0, 7, 20, 100])
def test_a_vocabulary_is_sorted_and_selected_as_python_would(prefix):
    choose = random.Random(prefix)
    ends = {bytes(choose.choices(b"\0a\xff", k=choose.randint(1, 20))) for _ in range(9000)}
    vocabulary = Vocabulary.of(b"p" * prefix + end for end in sorted(ends, key=lambda e: e[::-1]))
    for each in (vocabulary, vocabulary.select(np.r_[0, 1, 2, len(vocabulary) - 1 : 2 : -3])):
        tokens = each.spellings(range(len(each)))
        assert each.spellings(each.alphabetical) == sorted(tokens)
    assert tokens[3:] == vocabulary.spellings(range(len(vocabulary)))[:2:-3]

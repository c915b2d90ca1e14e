"""Chinese words: every one of rjieba's dictionary that the text holds, its guesses, and names.

A reading costs what its word's frequency says, so the grammar can overrule rjieba's cut and tags.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

from tallygram.base.extras import optional
from tallygram.predictors.grammar.chart import require_short
from tallygram.recipes.languages.lattice import Reading, Tagged

MAX_CHARACTERS = 200

_PIECE = re.compile(r"[0-9０-９]+(?:[.,][0-9]+)*[%％]?|[A-Za-zÀ-ž]+|\S")
_LONGEST = 4  # pieces of a word that rjieba did not cut
_FUNCTION_WORDS = set(
    "的了着把被是不没也都很在和与我你他她它这那们吗呢吧亦未给之于而但却已曾又则即且仍"
)
_NAME_STARTS = set(
    "小老阿王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐韩冯邓曹彭萧田董潘袁蔡蒋杜"
)
_DIGITS = set("一两三四五六七八九")
_TRANSITIVE = set("吃喝看买卖写读洗浇唱踢骑喂煮炒扫擦钓")  # with a noun, two words: 喝水

# For rjieba's tags, the parts of speech that such a word may have. A cost of 0 is its usual one.
_CLASSES: dict[str, dict[str, float]] = {
    "n ng nz nt ns j eng g k": {"NOUN": 0, "VERB": 5},
    "nr nrt nrfg": {"NOUN": 0, "VERB": 5},
    "s": {"NOUN": 0, "VERB": 4},
    "f": {"LOCALIZER": 0, "NOUN": 2},
    "t tg": {"TIME": 0, "NOUN": 5, "VERB": 6},
    "r rr rz rg": {"PRONOUN": 0},
    "v vg vi vq": {"VERB": 0, "NOUN": 3},
    "vn": {"VERB": 0.5, "NOUN": 0},
    "vd": {"VERB": 0, "ADVERB": 0, "NOUN": 4},
    "a ag z": {"ADJECTIVE": 0, "ADVERB": 3, "NOUN": 4, "VERB": 5},
    "ad": {"ADJECTIVE": 0, "ADVERB": 0, "VERB": 5},
    "an": {"ADJECTIVE": 0, "NOUN": 0, "VERB": 5},
    "b": {"ADJECTIVE": 0, "NOUN": 1, "ADVERB": 2},
    "d dg df": {"ADVERB": 0, "VERB": 5, "NOUN": 4},
    "m mq mg": {"NUMBER": 0, "NOUN": 5},
    "q": {"MEASURE": 0, "NOUN": 3},
    "p": {"PREPOSITION": 0, "VERB": 4},
    "c": {"CONJUNCTION": 0},
    "i l": {"NOUN": 0, "VERB": 1, "ADJECTIVE": 2, "ADVERB": 2},
    "y e o": {"INTERJECTION": 0},
    "u ud ug uj ul uv uz": {},
}
_BY_TAG = {tag: classes for tags, classes in _CLASSES.items() for tag in tags.split()}
_UNTAGGED = {"NOUN": 0.0, "VERB": 0.0, "ADJECTIVE": 2.0, "ADVERB": 2.0}
_CHARACTER = {"VERB": 2.5, "NOUN": 4.0}  # what any one may be, whatever its tag

# Costs are negative natural logs.
_ALL_WORDS = math.log(6e7)  # that rjieba's frequencies count
_OPEN_SHARE = {"NOUN": 1.0, "VERB": 1.5}  # of them, that have each part of speech
_OTHER_SHARE = 3.0
_UNUSUAL = 8.0  # the least for a word in a part of speech that is not its usual one
_RECUT = 1.0  # a word that rjieba did not cut
_PHRASE = 6.0  # an entry that was hardly ever counted, which is most often several words
_NEW_WORD, _NEW_CHARACTER = 6.0, 4.5
_NOT_A_NAME = 6.0
_MISGUESSED = 10.0


def tagged(text: str) -> Tagged:
    library, spans = optional("rjieba", "zh"), [match.span() for match in _PIECE.finditer(text)]
    require_short(len(spans), MAX_CHARACTERS, "characters")
    cut, end = {}, 0
    for word, tag in library.tag(text):
        cut[end, end := end + len(word)] = tag

    readings: list[Reading] = []
    for first, (start, _) in enumerate(spans):
        for last, (_, end) in enumerate(spans[first:], first + 1):
            if (tag := cut.get((start, end))) or last - first <= _LONGEST:
                word = text[start:end]
                costs = [(word.lower(), 0.0), *_classes(library, word, tag, last - first)]
                readings += (
                    Reading(first, last, name, c + _RECUT * (not tag)) for name, c in costs
                )
    return spans, readings


def _classes(library: Any, word: str, tag: str | None, pieces: int) -> Iterator[tuple[str, float]]:
    """`tag` is rjieba's, if it cut this word here."""
    if not any(map(str.isalnum, word)):
        yield from [("MARK", _OTHER_SHARE)] * (pieces == 1)
    elif pieces == 1 and word[0].isdigit():
        yield "NUMBER", _OTHER_SHARE
    elif word in _FUNCTION_WORDS:
        yield "NOUN", _UNUSUAL + _MISGUESSED
    elif pieces > 1 and _DIGITS.issuperset(word):  # as in 给王五两本书
        yield "NUMBER", _UNUSUAL + _MISGUESSED
    elif library.has_word(word):
        yield from _of_entry(library, word, tag)
    elif tag or pieces == 1 or (word[0] in _NAME_STARTS and pieces < _LONGEST):
        yield from _of_new_word(library, word, tag, pieces)


def _of_new_word(
    library: Any, word: str, tag: str | None, pieces: int
) -> Iterator[tuple[str, float]]:
    """A guess that takes in a function word, or ends in a verb or a digit, is likely wrong."""
    cost = _NEW_WORD + _NEW_CHARACTER * pieces + _MISGUESSED * len(_FUNCTION_WORDS & set(word))
    if pieces > 2:
        cost += _MISGUESSED * (word[-1] in _DIGITS) + _PHRASE * (_tag(library, word[-1]) == "v")
    for name, more in ({"NOUN": 2.0} | _BY_TAG.get(tag or "nr", _UNTAGGED)).items():
        yield name, cost + more + _NOT_A_NAME * (name != "NOUN")


def _of_entry(library: Any, word: str, tag: str | None) -> Iterator[tuple[str, float]]:
    frequency = library.suggest_freq(word)
    rarity = _ALL_WORDS - math.log(frequency) + _PHRASE * (frequency < 20 and len(word) > 2)
    if word[0] in _TRANSITIVE and word[1:] and _tag(library, word[1:]) in ("n", "ng", "q", "zg"):
        rarity += _MISGUESSED
    classes = _BY_TAG.get(tag or _tag(library, word), _UNTAGGED)
    if word[0] in "小老" and word[1:]:
        classes = classes | {"NOUN": 0}
    for name, more in [*classes.items(), *(_CHARACTER.items() if len(word) == 1 else ())]:
        cost = max(rarity, _UNUSUAL) + more if more else rarity
        yield name, max(cost - _OPEN_SHARE.get(name, _OTHER_SHARE), 0)


def _tag(library: Any, word: str) -> str:
    """The dictionary's, or none if rjieba would cut the word."""
    (_, tag), *more = library.tag(word, False)
    return "" if more else tag

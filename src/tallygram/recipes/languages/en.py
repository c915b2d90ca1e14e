"""English words, each with every part of speech that HanTa finds likely."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from tallygram.base.extras import optional
from tallygram.predictors.grammar.chart import require_short
from tallygram.recipes.languages.lattice import Reading, Tagged

MAX_WORDS = 100

_WORD = re.compile(
    r"""(?:https?://|www\.)\S*[\w/] | [\w.+-]{1,64}@[\w.-]*\w
    | \b(?:mrs?|ms|dr|prof|st|inc|vs|etc)\.(?=.) | (?:[a-z]\.){2,}
    | \b(?:ca|wo|do|does|did|is|are|was|could|would|have)(?=nt\b) | \bcan(?=not\b)
    | \w+(?=n't\b) | n't\b | (?<=\w)'(?:s|re|ve|ll|d|m)\b
    | \d+(?:[.,:/]\d+)+ | \w+(?:[-&]\w+|'(?!(?:s|re|ve|ll|d|m)\b)\w+)*
    | [.!?]+ | -+ | \S""",
    re.VERBOSE | re.IGNORECASE,
)
_PLAIN = str.maketrans("’‘“”", "''\"\"")
_SPELLINGS = {"nt": "n't", "u": "you", "pls": "please"}
_LONGEST = 24  # characters that the tagger sees of a word; its time is square in them

# The rules' parts of speech, and the tags of the British National Corpus that each stands for.
_CLASSES = {
    "NOUN": "NN NN0 NN1 NN2 ZZ0 UNC UNKNOWN",
    "NAME": "NP0",
    "PRONOUN": "PNP PNI",
    "DETERMINER": "AT0 DPS DT0",
    "QUANTIFIER": "DT0",
    "NUMBER": "CRD",
    "ADJECTIVE": "AJ0 AJC AJS ORD",
    "ADVERB": "AV0",
    "PARTICLE": "AVP",
    "PREPOSITION": "PRP PRF IN",
    "SUBORDINATOR": "CJS",
    "INTERJECTION": "ITJ",
    "MODAL": "VM0",
    "FINITE": "VVB VVZ VVD VHB VHZ VHD VDB VDZ VDD",
    "BASE": "VVB VVI VHB VHI VDB VDI",
    "GERUND": "VVG VHG VDG",
    "PARTICIPLE": "VVN VHN VDN",
}
_TAG_COST = 4.0  # so that a word which the rules spell out is taken as they say
_NOT_CHOSEN = 2.0  # a tag that the tagger did not choose in this sentence
_RARITY = 0.7  # times the log of how much rarer the tag is than the word's commonest
_ANY_NOUN = 11.0  # any word may be a noun
_ANY_VERB = 5.0  # and any noun a verb


def tagged(text: str) -> Tagged:
    matches = list(_WORD.finditer(text.translate(_PLAIN)))
    require_short(len(matches), MAX_WORDS)
    words = [match[0][-_LONGEST:] for match in matches]
    words = [_SPELLINGS.get(w.lower(), w.lower() if text.isupper() else w) for w in words]
    readings = []
    for at, (word, chosen) in enumerate(zip(words, _tagger().tag_sent(words, 0), strict=True)):
        readings.append(Reading(at, at + 1, word.lower(), 0.0))
        readings += (Reading(at, at + 1, *tag) for tag in _tags(word, chosen, opens=not at))
    return [match.span() for match in matches], readings


def _tags(word: str, chosen: str, opens: bool) -> Iterator[tuple[str, float]]:
    if not any(map(str.isalnum, word)):
        yield "MARK", _TAG_COST
        return
    logs = dict(_tagger().tag_word(word, cutoff=8, casesensitive=not opens))
    costs = {tag: _RARITY * (max(logs.values()) - log) + _NOT_CHOSEN for tag, log in logs.items()}
    costs[chosen] = 0.0
    for name, tags in _CLASSES.items():
        if found := [costs[tag] for tag in tags.split() if tag in costs]:
            yield name, _TAG_COST + min(found)
    yield "NOUN", _TAG_COST + _ANY_NOUN
    if chosen.startswith("NN"):
        yield "FINITE", _TAG_COST + _ANY_VERB * (1 + opens)
    if chosen == "NN1":
        yield "BASE", _TAG_COST + _ANY_VERB


@cache
def _tagger() -> Any:
    """By its whole path: HanTa would unpickle a file of that name from the current folder."""
    library = optional("HanTa.HanoverTagger", "en")
    return library.HanoverTagger(str(Path(library.__file__).with_name("morphmodel_en.pgz")))

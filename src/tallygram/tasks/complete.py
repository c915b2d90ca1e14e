"""The likeliest continuations of a text, whose last token may be half typed."""

from functools import partial
from itertools import takewhile
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tallygram.base.arrays import Ids, Singles, chance_of, exp10
from tallygram.predictors.ngram import NgramPredictor
from tallygram.predictors.predictor import Predictor, Ranking, State, best_of
from tallygram.tasks.search import Path, Root, Search
from tallygram.tasks.shortcut import Shortcut
from tallygram.tasks.writing import Writer, lasting
from tallygram.tokenizers.lookup import END
from tallygram.tokenizers.tabular import TabularTokenizer
from tallygram.tokenizers.tokenizer import Opening

_SHORTCUTS: WeakKeyDictionary[Writer, Shortcut] = WeakKeyDictionary()  # a writer is one model's


class Completion(NamedTuple):
    text: str
    probability: float


def complete(
    writer: Writer, predictor: Predictor, text: str, k: int, max_tokens: int, whole: bool, bos: bool
) -> list[Completion]:
    tokenizer, line, start = writer.tokenizer, text.rpartition("\n")[2], predictor.start(bos)
    openings = tokenizer.openings(line)
    if roots := _roots(predictor, start, openings):
        readings = [(lasting(opening.surfaces), opening.begun) for opening in openings]
    else:
        roots = [(Path(0.0, (), predictor.follow(start, tokenizer.prompt_ids(line)), b""), None)]
        readings = [(lasting(tokenizer.prompt_surfaces(line)), b"")]

    found: list[tuple[Completion, Path]] = []
    for path in Search(predictor, writer, k, max_tokens, whole).run(roots):
        kept, begun = readings[path.opening]
        [spelled] = writer.continued(text, kept, [writer.surfaces(path.ids)], begun)
        new = Completion(spelled, chance_of(path.score))
        if not any(_repeats(new.text, path, old.text, other) for old, other in found):
            found.append((new, path))
        if len(found) == k:
            break
    return [completion for completion, _ in found]


def complete_at_once(
    writer: Writer, predictor: Predictor, text: str, k: int, max_tokens: int, bos: bool
) -> list[Completion] | None:
    """The same by the shortcut, or None if that does not find k different texts."""
    tokenizer = writer.tokenizer
    if type(predictor) is not NgramPredictor or type(tokenizer) is not TabularTokenizer:
        return None
    if not tokenizer.writes_any_token:
        return None
    if (shortcut := _SHORTCUTS.get(writer)) is None:
        shortcut = _SHORTCUTS[writer] = Shortcut(tokenizer, predictor)
    if not (result := shortcut(text.rpartition("\n")[2], k, max_tokens, bos)):
        return None
    typed, reopened, rows = result
    begun = typed.pop() if reopened else b""
    endings = [writer.surfaces(row[1 : 1 + max_tokens]) for row in rows]
    texts = writer.continued(text, lasting(typed), endings, begun)
    if len(set(texts)) < k:
        return None
    return [Completion(text, chance_of(row[0])) for text, row in zip(texts, rows, strict=True)]


def _repeats(text: str, path: Path, other_text: str, other: Path) -> bool:
    """Other tokens can spell the same text; from another opening, a mere fragment of it too."""
    if len(text) > len(other_text):
        text, path, other_text, other = other_text, other, text, path
    fragment = path.opening != other.opening and path.ids[-1] != END
    return other_text.startswith(text) if fragment else text == other_text


def _roots(predictor: Predictor, start: State, openings: list[Opening]) -> list[Root]:
    """Scored given that one of the openings is so. Empty if none can be."""
    columns = zip(*(opening.ids.tolist() for opening in openings), strict=False)
    shared = sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))
    start = predictor.follow(start, openings[0].ids[:shared]) if openings else start
    roots, masses = [], [-np.inf]
    for i, (ids, _, _, among) in enumerate(openings):
        state, before = start, 0.0
        for token in ids[shared:].tolist():
            score, state = predictor.advance(state, token)
            before += score
        scores = predictor.scores_of(state, among)
        if len(among) and before + (best := float(scores.max())) > -np.inf:
            masses.append(before + best + np.log10(exp10(scores - best).sum(dtype=np.float64)))
            roots.append((Path(before, (), state, b"", i), partial(_top_among, among, scores)))
    total = float(np.logaddexp.reduce(np.multiply(masses, np.log(10))) / np.log(10))
    return [(path._replace(score=path.score - total), top) for path, top in roots]


def _top_among(among: Ids, scores: Singles, k: int) -> Ranking:
    chosen = best_of(scores, k)
    return among[chosen].tolist(), scores[chosen].tolist()

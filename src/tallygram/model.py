"""`LanguageModel`: a tokenizer and a predictor, with the verbs that users call."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, BinaryIO, Self

import numpy as np

from tallygram.base import options
from tallygram.base.arrays import Doubles, Singles, chance_of
from tallygram.base.errors import TallygramError, require
from tallygram.base.workers import Workers, thread_pool
from tallygram.predictors.ngram import NgramPredictor
from tallygram.predictors.predictor import Predictor, State, predictor_from_tree
from tallygram.storage import container
from tallygram.storage.atomic import FilePath, plain_suffix, replacing
from tallygram.storage.container import Tree
from tallygram.storage.origin import Origin
from tallygram.storage.streaming import write_through
from tallygram.tasks.complete import Completion, complete, complete_at_once
from tallygram.tasks.documents import Scorer, in_turn, prompted
from tallygram.tasks.embeddings import Embeddings
from tallygram.tasks.evaluate import Evaluation, Scored, evaluate, perplexity, score_texts
from tallygram.tasks.explain import Explanation, explain
from tallygram.tasks.generate import Generation, Piece, Seed, Step
from tallygram.tasks.mismatch import Checker
from tallygram.tasks.sampling import Sampling
from tallygram.tasks.sentence import QuickScorer, quick_scorer
from tallygram.tasks.writing import Writer
from tallygram.text.blocks import Block, block_makers, blocks_of
from tallygram.text.corpus import Corpus, Source, blocks_from, no_text_in
from tallygram.tokenizers.choosing import tokenizer_from_tree
from tallygram.tokenizers.listing import Listing
from tallygram.tokenizers.tokenizer import Tokenizer

_BATCH_BYTES = 3 << 15


class LanguageModel:
    """Made by `tallygram.train` or `tallygram.load`. Immutable, so threads may share it.

    Scores are log10. A line is a sentence, and a text of several lines scores their sum.
    With `cache`, a verb also uses the document so far: a text, a prompt, a file, a JSONL record,
    or a list of lines.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        predictor: Predictor,
        history: Tree,
        origin: Origin | None = None,
    ) -> None:
        """`history` is what `info` tells of how the model was made."""
        if len(tokenizer.own) != predictor.size:
            raise ValueError("the tokenizer and the predictor number different vocabularies")
        self.tokenizer, self.predictor, self.history = tokenizer, predictor, history
        self._origin, self._writer = origin, Writer(tokenizer)
        self.tokenizer_assumed = bool(history.get("tokenizer_assumed"))  # its format holds none
        self._check = Checker(tokenizer.own if self.tokenizer_assumed else None)
        self._quick: QuickScorer | None = None  # a cached property is slower to read

    @property
    def vocabulary(self) -> Sequence[str]:
        return self.tokenizer.vocabulary

    @property
    def path(self) -> str | None:
        """The file that it was loaded from."""
        return self._origin.path if self._origin else None

    def __repr__(self) -> str:
        tokens = f"{len(self.vocabulary):,} {self.tokenizer.name} tokens"
        return f"<LanguageModel: {self.predictor.kind}, {tokens}>"

    def score(self, text: str, bos: bool = True, eos: bool = True, *, cache: bool = False) -> float:
        """A text's log10 probability. `bos` and `eos` say whether it starts and ends a line."""
        if cache:
            ids = self.tokenizer.sentence_ids(self._check.text(text), eos)
            return self.predictor.reader.total(ids, bos)
        prepare, score_at_once = self._quick or self._get_quick()
        score = score_at_once(prepare(text), bos, eos)
        if score == score:
            return score
        return self.predictor.total(self.tokenizer.sentence_ids(text, eos), bos)

    def score_batch(
        self,
        texts: Iterable[str],
        *,
        bos: bool = True,
        eos: bool = True,
        cache: bool = False,
        threads: int | None = None,
    ) -> Doubles:
        """`score` for each text."""
        scores = self.score_stream(texts, bos=bos, eos=eos, cache=cache, threads=threads)
        return np.concatenate([np.zeros(0), *scores])

    def score_stream(
        self,
        texts: Iterable[str],
        *,
        bos: bool = True,
        eos: bool = True,
        cache: bool = False,
        threads: int | None = None,
    ) -> Iterator[Doubles]:
        """`score_batch` in pieces, for more texts than memory holds."""
        for scored in self._scored(texts, Scorer(self.predictor, cache), bos, eos, threads):
            if (blank := scored.blank).any():
                scored.scores[blank] = self.predictor.total(
                    self.tokenizer.sentence_ids("", eos), bos
                )
            yield scored.scores

    def perplexity_batch(
        self, documents: Iterable[str], *, cache: bool = False, threads: int | None = None
    ) -> Doubles:
        """Each document's perplexity over the tokens of all its lines; NaN if it has none."""
        if not self.predictor.normalized:
            raise TallygramError(
                "stupid back-off's scores are not probabilities, so they have no perplexity; "
                "use score_batch, or another smoothing"
            )
        scored = self._scored(
            documents, Scorer(self.predictor, cache, apart=True), True, True, threads
        )
        return np.concatenate([np.zeros(0), *(perplexity(s.scores, s.tokens) for s in scored)])

    def explain(
        self, text: str, bos: bool = True, eos: bool = True, *, k: int = 0, cache: bool = False
    ) -> Explanation:
        """A row for each token: token, span in the text, score, order matched, unknown?

        A notebook, or `rich.print`, shades the text. With `k`, it has `likelier` tokens too.
        """
        predictor = self.predictor.reader if cache else self.predictor
        return explain(self.tokenizer, predictor, self._check.text(text), bos, eos, k)

    def explain_stream(
        self, texts: Iterable[str], *, bos: bool = True, eos: bool = True, cache: bool = False
    ) -> Iterator[Explanation]:
        """`explain` for each text, as `score_stream` would score it."""
        blocks = _blocks(texts)
        for predictor, text in in_turn(self.tokenizer, self.predictor, blocks, bos, eos, cache):
            yield explain(self.tokenizer, predictor, self._check.text(text), bos, eos)

    def explain_lines(
        self,
        texts: Iterable[str],
        *,
        bos: bool = True,
        eos: bool = True,
        threads: int | None = None,
    ) -> Iterator[list[str]]:
        """What `score --explain` prints, a list of lines at a time."""
        from tallygram.tasks.tabulating import lines_of

        with thread_pool(threads) as pool:
            task = partial(lines_of, self.tokenizer, self.predictor, bos, eos)
            blocks = map(self._check.block, _blocks(texts))
            yield from Scorer(self.predictor).among(pool).answer(task, blocks, Block.is_awaited)

    def evaluate(
        self,
        source: Source,
        *,
        cache: bool = False,
        encoding: str | None = None,
        field: str | None = None,
        threads: int | None = None,
    ) -> Evaluation:
        """Perplexity and its companions, on anything that `train` reads."""
        blocks = map(self._check.block, blocks_from(source, encoding, field))
        with thread_pool(threads) as workers:
            evaluation = evaluate(self.tokenizer, Scorer(self.predictor, cache), blocks, workers)
        if evaluation is None:
            raise no_text_in(source)
        return evaluation

    def evaluate_by_order(
        self,
        source: Source,
        *,
        encoding: str | None = None,
        field: str | None = None,
        threads: int | None = None,
    ) -> list[Evaluation]:
        """`evaluate` for the orders 1, 2, ..., each with a token more of context."""
        from tallygram.tasks.orders import by_order

        require(self.predictor.order, "a grammar has no orders to measure by")
        blocks = list(map(self._check.block, blocks_from(source, encoding, field)))
        with thread_pool(threads) as workers:
            lowered = by_order(self.predictor, self.predictor.order, workers)
            rows = [evaluate(self.tokenizer, Scorer(each), blocks, workers) for each in lowered]
        if None in rows:
            raise no_text_in(source)
        return list(filter(None, rows))

    def predict(
        self, text: str = "", k: int = options.PREDICTIONS, *, bos: bool = True, cache: bool = False
    ) -> list[tuple[str, float]]:
        """The k likeliest next tokens, </s> and <unk> among them, with their probabilities."""
        require(k >= 1, "k must be at least 1")
        predictor = self._after(text, cache)
        ids = self.tokenizer.prompt_ids(text.rpartition("\n")[2])
        best, scores = predictor.top(predictor.follow(predictor.start(bos), ids), k)
        return list(zip(self.tokenizer.tokens(best), [chance_of(s) for s in scores], strict=True))

    def complete(
        self,
        text: str = "",
        k: int = options.COMPLETIONS,
        max_tokens: int | None = None,
        *,
        whole: bool = False,
        bos: bool = True,
        cache: bool = False,
        once: bool = False,
    ) -> list[Completion]:
        """The k likeliest ways to go on, as (whole text, probability given what was typed).

        A half-typed word is finished. A completion ends with the line or after `max_tokens`, by
        default 3. With `whole`, only finished lines count, by default of up to 50 more tokens.
        `once` suits a single call: it skips a shortcut that first takes seconds to compile.
        """
        if max_tokens is None:
            max_tokens = options.LINE_TOKENS if whole else options.COMPLETION_TOKENS
        require(k >= 1 and max_tokens >= 1, "k and max_tokens must be at least 1")
        if not (whole or cache or once) and (
            quick := self.complete_at_once(text, k, max_tokens, bos=bos)
        ):
            return quick
        return complete(self._writer, self._after(text, cache), text, k, max_tokens, whole, bos)

    def complete_at_once(
        self, text: str, k: int, max_tokens: int, *, bos: bool = True
    ) -> list[Completion] | None:
        """For an event loop: `complete` where that takes microseconds, and otherwise None."""
        require(k >= 1 and max_tokens >= 1, "k and max_tokens must be at least 1")
        text = self._check.text(text)
        return complete_at_once(self._writer, self.predictor, text, k, max_tokens, bos)

    def generate(
        self,
        text: str = "",
        max_tokens: int = options.LINE_TOKENS,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float = 1.0,
        beam: int | None = None,
        seed: Seed = None,
        bos: bool = True,
        cache: bool = False,
        trace: Callable[[Step], object] | None = None,
    ) -> str:
        """The text, continued to the end of its line or for `max_tokens`.

        Temperature 0 is greedy. `beam` searches for the likeliest continuation instead of
        sampling. `trace` is called with each step: its context, probability and token.
        """
        sampling = Sampling(repetition_penalty, temperature, top_k, top_p, min_p)
        generation = Generation(self._writer, self._after(text, cache), text, bos, sampling)
        return generation.write(max_tokens, seed, beam, trace)

    def stream(
        self,
        text: str = "",
        max_tokens: int = options.LINE_TOKENS,
        *,
        k: int = 0,
        beam: int | None = None,
        seed: Seed = None,
        bos: bool = True,
        cache: bool = False,
        **shaping: Any,
    ) -> Iterator[Piece]:
        """`generate` a step at a time: the text added, the step, and its k likeliest choices."""
        sampling = Sampling(**shaping)
        generation = Generation(self._writer, self._after(text, cache), text, bos, sampling)
        return generation.stream(max_tokens, seed, beam, k)

    def start(self, bos: bool = True) -> State:
        """The state before a sentence. States are immutable, hashable and picklable."""
        return self.predictor.start(bos)

    def advance(self, state: State, token: str | int) -> tuple[float, State]:
        """The score of a token, given by its spelling or its id, and the state after it."""
        return self.predictor.advance(state, self.tokenizer.token_id(token))

    def distribution(self, state: State) -> Singles:
        """The score of every token, indexed as `vocabulary`."""
        return self.tokenizer.arranged(self.predictor.distribution(state))

    @cached_property
    def embeddings(self) -> Singles:
        """A network's vector for each token, indexed as `vocabulary`."""
        return Embeddings(self.tokenizer, self.predictor).table()

    def neighbours(self, word: str, k: int = options.PREDICTIONS) -> list[tuple[str, float]]:
        """The k tokens whose embeddings are nearest to a word's, with their cosines."""
        return Embeddings(self.tokenizer, self.predictor).nearest(word, k)

    def save_embeddings(self, path: FilePath) -> None:
        """In word2vec's text format."""
        with replacing(path) as file:
            file.writelines(Embeddings(self.tokenizer, self.predictor).word2vec())

    @property
    def curve(self) -> list[Tree]:
        """A network's `loss`, and any `tune_loss`, after so many `tokens` of training."""
        return getattr(self.predictor, "record", {}).get("curve", [])

    def info(self) -> Tree:
        """What is inside, and the options that shaped it."""
        origin, normalizer = self._origin, self.tokenizer.normalizer
        return {
            "kind": self.predictor.kind,
            **self.predictor.describe(),
            "tokenizer": self.tokenizer.name,
            "normalize": normalizer.form,
            "case": normalizer.case,
            **self.history,
            "bytes": origin.size if origin else self._size(),
            "format_version": None if origin and origin.foreign else container.FORMAT_VERSION,
        }

    def prune(
        self,
        *,
        ngrams: int | None = None,
        size: int | str | None = None,
        threshold: float | None = None,
        order: int | None = None,
        vocab: Listing | None = None,
        arpa: bool = False,
        encoding: str | None = None,
        threads: int | None = None,
    ) -> Self:
        """A smaller n-gram model, in which every context sums to 1.

        It drops the orders above `order`, and the words that `vocab` does not list. Then it keeps
        the most useful n-grams: `ngrams` of them; as many as fit a model file of this `size`, or
        with `arpa` an ARPA file; or those whose loss would raise perplexity by `threshold`.
        """
        from tallygram.tasks.shrinking import Limits, Shrinker

        limits = Limits.of(ngrams, size, threshold, order, vocab, encoding)
        with thread_pool(threads) as workers:
            shrinker = Shrinker(self.tokenizer, self.predictor, limits, not arpa, workers)
            return shrinker.shrink(
                lambda predictor: type(self)(shrinker.tokenizer, predictor, self.history),
                lambda lm: lm.file_size(arpa, workers),
            )

    def quantize(self, bits: int = 8, *, threads: int | None = None) -> Self:
        """The compact form of an n-gram model, with scores of so many bits."""
        from tallygram.ngram.compacting import compacted

        require(bits in range(2, 17), f"quantize takes from 2 to 16 bits; got {bits!r}")
        with thread_pool(threads) as workers:
            trie = compacted(self.predictor.as_trie("quantised", workers), bits, workers)
        record = self.predictor.describe() | {"quantize": bits}
        return type(self)(self.tokenizer, NgramPredictor(trie, record), self.history)

    def save(self, path: FilePath, *, threads: int | None = None) -> None:
        """Write the model file, or ARPA if the name ends in `.arpa`, compressed or not."""
        with replacing(path) as file, thread_pool(threads) as workers:
            if plain_suffix(path) == ".arpa":
                self.write_arpa(file, workers)
            else:
                container.write(self.tree(), file)

    def write_arpa(self, file: BinaryIO, workers: Workers) -> None:
        write_through(self._arpa(workers), file)

    def file_size(self, arpa: bool = False, workers: Workers | None = None) -> int:
        """How many bytes `save` writes, before any compression."""
        if arpa:
            return sum(map(len, self._arpa(workers or Workers())))
        return container.size_of(self.tree())

    def _arpa(self, workers: Workers) -> Iterator[bytes | memoryview]:
        from tallygram.formats.arpa.writer import arpa_pieces

        trie = self.predictor.as_trie("written as ARPA", workers)
        return arpa_pieces(self.tokenizer.arpa_vocabulary(), trie, workers)

    def tree(self) -> Tree:
        return {
            "kind": self.predictor.kind,
            "history": self.history,
            "tokenizer": self.tokenizer.tree(),
            "predictor": self.predictor.tree(),
        }

    @classmethod
    def from_tree(cls, tree: Tree, origin: Origin | None = None) -> Self:
        predictor = predictor_from_tree(tree)
        return cls(tokenizer_from_tree(tree["tokenizer"]), predictor, tree["history"], origin)

    def __reduce__(self) -> tuple[Any, ...]:
        """While its file is unchanged a model travels as a path, and processes share its memory."""
        if self._origin and not self._origin.foreign and self._origin.unchanged():
            return self._reopen, (self._origin,)
        return type(self), (self.tokenizer, self.predictor, self.history)

    @classmethod
    def _reopen(cls, origin: Origin) -> Self:
        return cls.from_tree(container.read(origin.map_again(), origin.path), origin)

    def _size(self) -> int | None:
        try:
            return self.file_size()
        except TallygramError:  # a part cannot be saved
            return None

    def _get_quick(self) -> QuickScorer:
        self._quick = quick_scorer(self.tokenizer, self.predictor, self._check)
        return self._quick

    def _after(self, prompt: str, cache: bool) -> Predictor:
        """The predictor for a prompt's last line."""
        self._check.text(prompt)
        return prompted(self.tokenizer, self.predictor, prompt) if cache else self.predictor

    def _scored(
        self, texts: Iterable[str], scorer: Scorer, bos: bool, eos: bool, threads: int | None
    ) -> Iterator[Scored]:
        require(not isinstance(texts, str), "give a list of texts, or tallygram.read(path)")

        def score(block: Block) -> Scored:
            return score_texts(self.tokenizer, scorer, self._check.block(block), bos, eos)

        with thread_pool(threads) as pool:
            workers = scorer.among(pool)
            if isinstance(texts, Corpus):
                yield from workers.answer(score, texts.blocks(), Block.is_awaited)
            else:
                yield from workers.map(
                    lambda make: score(make()), block_makers(texts, _BATCH_BYTES)
                )


def _blocks(texts: Iterable[str]) -> Iterator[Block]:
    return texts.blocks() if isinstance(texts, Corpus) else blocks_of(texts)

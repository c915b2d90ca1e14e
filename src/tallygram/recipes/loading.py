"""Opens a model file or an ARPA file, whichever the content is.

Numba is imported inside the functions, so that a file's checksum is verified meanwhile.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TYPE_CHECKING

from tallygram.base.errors import TallygramError, require
from tallygram.storage import container
from tallygram.storage.atomic import FilePath
from tallygram.storage.container import MAGIC, Content
from tallygram.storage.origin import Origin, map_file
from tallygram.text.files import as_utf8, open_input

if TYPE_CHECKING:
    from tallygram.model import LanguageModel
    from tallygram.tokenizers.choosing import Choice

_CHUNK_BYTES = 1 << 22


def load(
    path: FilePath,
    *,
    tokenizer: "Choice | None" = None,
    case: str | None = None,
    normalize: str | None = None,
    dictionary: FilePath | None = None,
    encoding: str | None = None,
    verify: bool = True,
    threads: int | None = None,
) -> "LanguageModel":
    """A model file, which is memory-mapped, or an ARPA file, compressed or not.

    ARPA holds no tokenizer, so `tokenizer` (by default `space`), `case`, `normalize` and
    `dictionary` give it one, and `encoding` says how its words are spelled. `verify=False` skips
    the checksum.
    """
    with open_input(path) as file:
        head = file.read(len(MAGIC))
        ours = bool(head) and sum(a != b for a, b in zip(head, MAGIC, strict=False)) < min(
            len(head), 2
        )
        origin = Origin.of(file.name, file.raw, foreign=not (ours and file.mappable))
        chunks = chain([head], file.chunks(_CHUNK_BYTES))
        if head.startswith(b"mmap lm "):
            raise TallygramError(f"{file.name} is a KenLM binary; give the ARPA file behind it")
        if not ours:
            model = _from_arpa(as_utf8(chunks, encoding, file.name), file.name, origin, threads)
        elif file.mappable:
            model = _from_container(map_file(file.raw), file.name, origin, verify)
        else:
            model = _from_container(b"".join(chunks), file.name, None, verify)
    if tokenizer is None and case is None and normalize is None and dictionary is None:
        return model
    return _with_tokenizer(model, file.name, origin, tokenizer, case, normalize, dictionary)


def _from_container(
    content: Content, name: str, origin: Origin | None, verify: bool
) -> "LanguageModel":
    with ThreadPoolExecutor(1) as thread:
        verified = thread.submit(container.verify, content, name) if verify else None
        from tallygram.model import LanguageModel

        if verified:
            verified.result()
    tree = container.read(content, name)
    try:
        return LanguageModel.from_tree(tree, origin)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise container.damaged(name) from error


def _from_arpa(
    chunks: Iterable[bytes], name: str, origin: Origin, threads: int | None
) -> "LanguageModel":
    from tallygram.base.workers import thread_pool
    from tallygram.formats.arpa.reader import read_arpa
    from tallygram.model import LanguageModel
    from tallygram.predictors.ngram import NgramPredictor
    from tallygram.tokenizers.tabular import TabularTokenizer

    with thread_pool(threads) as workers:
        vocabulary, trie = read_arpa(chunks, name, workers)
    predictor = NgramPredictor.imported(trie)
    tokenizer = TabularTokenizer.named("space").with_vocabulary(vocabulary)
    return LanguageModel(tokenizer, predictor, {"tokenizer_assumed": True}, origin)


def _with_tokenizer(
    model: "LanguageModel",
    name: str,
    origin: Origin,
    splitter: "Choice | None",
    case: str | None,
    normalize: str | None,
    dictionary: FilePath | None,
) -> "LanguageModel":
    from dataclasses import replace

    from tallygram.model import LanguageModel
    from tallygram.tokenizers.choosing import load_tokenizer

    own = model.tokenizer
    if not model.history.get("tokenizer_assumed"):
        pairs = (splitter, own.name), (case, own.normalizer.case), (normalize, own.normalizer.form)
        require(
            dictionary is None and all(given in (None, stored) for given, stored in pairs),
            f"{name} holds its own tokenizer; --tokenizer, --case and --normalize are for ARPA",
        )
        return model
    tokenizer = load_tokenizer(
        splitter or "space",
        normalize=normalize,
        case=case or own.normalizer.case,
        dictionary=dictionary,
    )
    tokenizer = tokenizer.with_arpa_words(own.own, name)
    history = {} if splitter else model.history
    return LanguageModel(tokenizer, model.predictor, history, replace(origin, foreign=True))

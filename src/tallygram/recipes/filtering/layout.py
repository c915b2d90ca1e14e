"""Which inputs go to which outputs, settled before any work so that nothing is lost."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tallygram.base.errors import TallygramError, require
from tallygram.storage.atomic import FilePath, check_writable, plain_suffix
from tallygram.text.places import Place, Remote, place_of, places_of
from tallygram.text.records import JSONL_SUFFIXES

_FILE_SUFFIXES = (*JSONL_SUFFIXES, ".json", ".parquet", ".txt", ".tsv")
_HIDDEN = ".tallygram-filter"


class Layout(NamedTuple):
    inputs: list[Place]
    outputs: list[Place]  # one for each input, or one for all
    state: Place | None  # a hidden folder at the output, unless that is a stream
    in_folder: bool


def lay_out(patterns: Sequence[FilePath], output: FilePath, others: Iterable[FilePath]) -> Layout:
    """`others` are files that the run reads too, such as its models."""
    require(patterns, "name at least one file to read")
    inputs = [place for pattern in patterns for place in places_of(pattern)]
    name = os.fspath(output)
    target = place_of("-" if name == "/dev/stdout" else name)
    require(
        target.path != "-" or not sys.stdout.isatty(),
        "documents are not written to a terminal; name a file with -o, or use a pipe",
    )
    require(
        not (isinstance(target, Remote) and set(target.path) & set("*?[")),
        "the output's URL must have no *, ? or [, which stores read as a pattern",
    )
    many = len(inputs) > 1 or "*" in os.fspath(patterns[0])
    named = target.is_stream or target.stamp() or plain_suffix(target.name) in _FILE_SUFFIXES
    if name.endswith(("/", os.sep)) or target.is_folder() or (many and not named):
        outputs = [target.inside(*parts) for parts in _relative(inputs)]
        layout = Layout(inputs, outputs, target.inside(_HIDDEN), True)
    else:
        state = None if target.is_stream else target.beside(f"{_HIDDEN}-{target.parts[-1]}")
        layout = Layout(inputs, [target], state, False)
    _refuse_losses(layout, others)
    if layout.in_folder:
        layout.outputs[0].make_parents()
    if not target.is_stream and not isinstance(target, Remote):
        check_writable(layout.outputs[0].name)
    return layout


def _relative(inputs: list[Place]) -> list[tuple[str, ...]]:
    """Each one's path below the deepest folder that holds them all."""
    require(
        not any(place.is_stream for place in inputs),
        "a pipe has no name to give its output in a folder; give -o a file",
    )
    paths = [tuple(p for p in place.parts if p.strip("/\\") and p != "..") for place in inputs]
    shared = len(os.path.commonprefix([path[:-1] for path in paths]))  # noqa: RUF071 - by parts
    return [path[shared:] for path in paths]


def _refuse_losses(layout: Layout, others: Iterable[FilePath]) -> None:
    sources = (place_of("/dev/stdin") if p.path == "-" else p for p in layout.inputs)
    read = {place.holder.identity for place in (*sources, *map(place_of, others))}
    written: dict[object, Place] = {}
    for source, output in zip(layout.inputs, layout.outputs, strict=False):
        target = place_of("/dev/stdout") if output.path == "-" else output
        if not target.is_stream and target.identity in read:
            raise TallygramError(f"{target.name} is one of the inputs; choose another -o")
        if (earlier := written.setdefault(target.identity, source)) is not source:
            raise TallygramError(
                f"{earlier.name} and {source.name} would both be written to {output.name}; "
                "name each file once, or give -o one file"
            )

"""The command that keeps or labels documents by perplexity."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tallygram
from tallygram.cli import options
from tallygram.cli.building import check_output
from tallygram.cli.options import option
from tallygram.cli.output import as_json, note, say, table

if TYPE_CHECKING:
    from tallygram.recipes.filtering.report import Report

_BAR = 40


@click.command("filter")
@click.argument("model")
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option(
    "-o", "--output", required=True, metavar="OUT", help="A file, a folder/, a URL, or - to print."
)
@option("--max-perplexity", float, "Keep the documents at or below this.")
@option("--keep", str, "Keep the best of all documents, as in 30%.", metavar="SHARE")
@option("--cutoffs", str, "Label head, middle and tail, as in 300,600 or 30%,60%.", metavar="A,B")
@option("--against", str, "Rank by how much better MODEL does than this one.", metavar="MODEL")
@options.encoding
@options.field
@options.arpa_tokenizing
@options.threads
@options.cluster
@options.json
def filter_documents(
    model: str, files: tuple[str, ...], output: str, against: str | None, json: bool, **choices: Any
) -> None:
    """Keep or label documents by perplexity.

    FILE is text, JSONL or Parquet, or a glob or an fsspec URL. Run it again to resume.
    """
    arpa, threads = options.arpa_choices(choices), choices["threads"]
    if Path(output).is_file():
        check_output(output, [model, against, arpa["tokenizer"], arpa["dictionary"]])
    with tallygram.progress():
        lms = options.load_all([model, against] if against else [model], arpa, threads=threads)
        choices["against"] = lms[1] if against else None
        report = tallygram.filter(lms[0], files or "-", output, **choices)
    facts = asdict(report) | {"histogram": [row._asdict() for row in report.histogram]}
    lines = [as_json(facts)] if json else [*_histogram(report), *_summary(report)]
    if output in ("-", "/dev/stdout"):
        note("\n".join(lines))
    else:
        say(lines)


def _histogram(report: "Report") -> list[str]:
    if not (bins := report.histogram):
        return []
    tallest = max(row.documents for row in bins)
    cells = [[f"{row.up_to:.5g}", f"{row.documents:,}", f"{row.share:.1%}"] for row in bins]
    head, *rows = table(
        [[f"{report.measure.replace('_', ' ')} up to", "documents", "so far"], *cells]
    )
    bars = ("#" * round(_BAR * row.documents / tallest) for row in bins)
    return [head, *(f"{row}  {bar}".rstrip() for row, bar in zip(rows, bars, strict=True))]


def _summary(report: "Report") -> Iterator[str]:
    yield f"wrote {report.kept:,} of {report.documents:,} documents; {report.empty:,} had no text"
    if report.threshold is not None:
        yield f"threshold: {report.threshold:.6g}"
    if report.cutoffs:
        yield f"cutoffs: {report.cutoffs[0]:.6g},{report.cutoffs[1]:.6g}"
    if report.resumed:
        yield f"resumed: an earlier run had done {report.resumed:,} of {report.files:,} files"

"""`filter` against json + SentencePiece + KenLM: python benchmarks/filtering.py FOLDER TEXT.

The first half of TEXT trains both sides' models, and the second becomes the JSONL to score.
All of that is built once, and kept in FOLDER.
"""

import argparse
import json
import multiprocessing
import sys
from pathlib import Path

import kenlm
import sentencepiece
from timing import TALLYGRAM, Process, faster, header, race

CORES, FILES, TOKENS = 2, 4, 32_000
LINES = 25  # in a document


def build(folder, text):
    folder.mkdir(parents=True, exist_ok=True)
    lines = text.read_text("utf-8").rstrip("\n").split("\n")
    known, new = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    (train := folder / "train.txt").write_text("\n".join([*known, ""]), "utf-8")
    records = [
        {"id": at, "url": f"https://example.com/{at}", "text": "\n".join(new[at : at + LINES])}
        for at in range(0, len(new), LINES)
    ]
    for part in range(FILES):
        rows = (json.dumps(record, ensure_ascii=False) + "\n" for record in records[part::FILES])
        (folder / f"crawl-{part}.jsonl").write_text("".join(rows), "utf-8")
    flags = "--tokenizer", "bpe", "--vocab-size", TOKENS
    Process(*TALLYGRAM, "train", train, *flags, "-o", folder / "model.lm")()

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(known[::4]),
        model_prefix=folder / "pieces",
        model_type="bpe",
        vocab_size=TOKENS,
        minloglevel=2,
    )
    cutter = sentencepiece.SentencePieceProcessor(str(folder / "pieces.model"))
    with (pieces := folder / "pieces.txt").open("w", encoding="utf-8") as file:
        file.writelines(" ".join(cutter.encode(line, out_type=str)) + "\n" for line in known)
    arpa, binary = folder / "kenlm.arpa", folder / "kenlm.partial"
    Process("lmplz", "-o", 5, "-S", "2G", "-T", folder, "--text", pieces, "--arpa", arpa)()
    Process("build_binary", arpa, binary)()
    for spent in (train, pieces, arpa):
        spent.unlink()
    binary.rename(folder / "kenlm.bin")


def peer(folder, files):
    """One process of the usual pipeline, with a call to SentencePiece for each document."""
    cutter = sentencepiece.SentencePieceProcessor(str(folder / "pieces.model"))
    model = kenlm.Model(str(folder / "kenlm.bin"))
    for path in files:
        with path.open("rb") as source, (folder / f"peer-{path.name}").open("w") as output:
            for record in map(json.loads, source):
                lines = record["text"].split("\n")
                lines = [*filter(None, cutter.encode(lines, out_type=str, num_threads=1))]
                score = sum(model.score(" ".join(pieces)) for pieces in lines)
                tokens = sum(map(len, lines)) + len(lines)
                record["perplexity"] = 10 ** (-score / tokens) if tokens else None
                output.write(json.dumps(record) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of these")
    parser.add_argument("--peer", action="store_true", help="only run the peer's processes")
    options = parser.parse_args()
    if not (options.folder / "kenlm.bin").exists():
        build(options.folder, options.text)
    folder, files = options.folder, sorted(options.folder.glob("crawl-*.jsonl"))
    if options.peer:
        with multiprocessing.Pool(CORES) as pool:
            pool.starmap(peer, [(folder, files[core::CORES]) for core in range(CORES)], 1)
        return

    output = folder / "scored.jsonl"
    command = *TALLYGRAM, "filter", folder / "model.lm", *files, "--threads", CORES, "-o", output
    ours = {"`filter`": [], "`filter --keep 30%`": ["--keep", "30%"]}
    runners = {work: Process(*command, *flags, writes=output) for work, flags in ours.items()}
    runners["`filter`"]()  # so that its kernels are cached
    runners["peer"] = Process(sys.executable, __file__, folder, options.text, "--peer")
    times = race(runners, options.rounds)
    header()
    for work in ours:
        size = sum(path.stat().st_size for path in files) / 1e6
        against = "two processes of json + SentencePiece + KenLM"
        faster(f"{work}, {size:.0f} MB of JSONL", times[work], against, times["peer"])


if __name__ == "__main__":
    main()

"""Role F1 of a built-in grammar on a Universal Dependencies treebank, from raw text.

    python benchmarks/grammar_roles.py zh zh_gsdsimp-ud-test.conllu

It takes the sentences of at most 15 words whose root is a verb. A subject or object is right when
its span holds the head of one of the root's (nsubj; obj, iobj) and lies inside that head's subtree;
a predicate, when it holds the root and no such head. Each counts once, and no parse is a miss.
"""

import argparse
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import tallygram as tg

ROLES = {"nsubj": "subject", "obj": "object", "iobj": "object"}
SCORED = ("subject", "predicate", "object")


class Word(NamedTuple):
    start: int
    end: int
    tag: str
    head: int
    relation: str


def sentences(path):
    """Each text, with its words by number. A contraction's parts lie where they are spelled."""
    for block in Path(path).read_text("utf-8").strip().split("\n\n"):
        lines = block.splitlines()
        text = next(line.removeprefix("# text = ") for line in lines if line.startswith("# text ="))
        words, end = {}, 0
        for number, form, _, tag, _, _, head, relation, *_ in (
            line.split("\t") for line in lines if line.split("\t")[0].isdigit()
        ):
            if (start := text.find(form, end)) < 0:
                start, form = end, ""
            end = start + len(form)
            words[int(number)] = Word(start, end, tag, int(head), relation.partition(":")[0])
        yield text, words


def subtree(words, top):
    return {top}.union(*(subtree(words, n) for n, word in words.items() if word.head == top))


def judged(words, root, parsed):
    """(role, right or extra or missed) for each role that was found or should have been."""
    gold = {
        n: ROLES[w.relation] for n, w in words.items() if w.head == root and w.relation in ROLES
    }
    arguments, gold[root] = set(gold), "predicate"
    for (role, _), (start, end) in zip(parsed.roles, parsed.spans, strict=True):
        if role in SCORED:
            held = {n for n, word in words.items() if start <= word.start and word.end <= end}
            touched = {n for n, word in words.items() if start < word.end and word.start < end}
            matches = [
                n
                for n in held
                if gold.get(n) == role
                and (not touched & arguments if n == root else touched <= subtree(words, n))
            ]
            yield role, "right" if matches and gold.pop(matches[0]) else "extra"
    yield from ((role, "missed") for role in gold.values())


def f1(counts, roles):
    right, extra, missed = (sum(counts[r, v] for r in roles) for v in ("right", "extra", "missed"))
    return 2 * right / (2 * right + extra + missed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language", choices=("zh", "en"))
    parser.add_argument("treebank")
    parser.add_argument("--words", type=int, nargs=2, default=(1, 15), metavar=("LEAST", "MOST"))
    parser.add_argument("--errors", action="store_true", help="print the sentences that it misses")
    given, counts = parser.parse_args(), Counter()
    for text, words in sentences(given.treebank):
        root = next(n for n, word in words.items() if word.head == 0)
        if words[root].tag == "VERB" and given.words[0] <= len(words) <= given.words[1]:
            parsed = tg.parse(given.language, text)
            verdicts = list(judged(words, root, parsed))
            counts.update([*verdicts, "sentences", *["parsed"] * bool(parsed.tree)])
            if given.errors and any(verdict != "right" for _, verdict in verdicts):
                found = " ".join(f"{role[0].upper()}[{part}]" for role, part in parsed.roles)
                print(text, "|", text[words[root].start : words[root].end], "|", found)
    print(
        "| Grammar | Words | Sentences | Parsed | Subject | Predicate | Object | F1 |\n"
        + "|---" * 8
        + "|"
    )
    length = "{} to {}".format(*given.words).replace("1 to", "up to", given.words[0] == 1)
    scores = " | ".join(f"{f1(counts, roles):.3f}" for roles in (*zip(SCORED), SCORED))
    print(
        f"| `{given.language}` | {length} | {counts['sentences']} | {counts['parsed']} | {scores} |"
    )


if __name__ == "__main__":
    main()

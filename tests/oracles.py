"""The smoothers and ARPA's back-off rule, written to be read. Nothing here uses Tallygram."""

from collections import Counter
from functools import cache


class Oracle:
    """p(w | h) under one smoother. `prune` has a threshold for each order."""

    def __init__(self, lines, order, smoothing, prune=None, k=None, weights=None):
        self.order, self.smoothing, self.k, self.weights = order, smoothing, k, weights
        self.prune = prune or [0] * order
        sentences = [("<s>", *line.split(), "</s>") for line in lines]
        self.raw = Counter(g for s in sentences for n in range(1, order + 1) for g in ngrams(s, n))
        words = {g[0] for g in self.raw if len(g) == 1} - {"<s>"} | {"<unk>"}
        self.V = [w for w in sorted(words) if w in ("<unk>", "</s>") or self.kept((w,))]
        self.c = Counter({g: self.count(g) for g in self.raw if g != ("<s>",)})
        self.p, self.after, self.t = cache(self.p), cache(self.after), cache(self.t)

    def p(self, w, h):
        if h is None:
            return 1 / len(self.V)
        lower = h[1:] if h else None
        if not self.after(h):
            return self.p(w, lower)
        seen = {v: self.term(h, v) for v in self.after(h) if self.kept((*h, v))}
        left = 1 - sum(seen.values())
        if self.smoothing == "stupid-backoff":
            charge = 0.4 if seen else 1
            return seen.get(w) or (charge * self.p(w, lower) if h else 0)
        room = 1 - sum(self.p(v, lower) for v in seen)
        if self.smoothing == "katz" and room >= 1e-4:
            return seen.get(w) or left / room * self.p(w, lower)
        return seen.get(w, 0) + left * self.p(w, lower)

    def term(self, h, w):
        n, counts = len(h) + 1, self.after(h)
        c, Z, T = counts[w], sum(counts.values()), len(counts)
        match self.smoothing:
            case "kneser-ney":
                return (c - self.modified(n)[min(c, 3) - 1]) / Z
            case "absolute":
                t1, t2 = self.t(n, 1), self.t(n, 2)
                return (c - (t1 / (t1 + 2 * t2) if t1 and t2 else 0.5)) / Z
            case "witten-bell":
                return c / (Z + T)
            case "jelinek-mercer":
                return self.weights[n - 1] * c / Z
            case "add-one" | "add-k":
                return c / (Z + self.k * len(self.V))
            case "katz":
                d = self.good_turing(n)
                whole = all(d.get(counts[v], 1) == 1 and self.kept((*h, v)) for v in counts)
                return d.get(c, 1) * c / (Z + whole)
        return c / Z

    def count(self, g):
        if len(g) == self.order or g[0] == "<s>":
            return self.raw[g]
        if self.smoothing == "kneser-ney":
            return sum(longer[1:] == g for longer in self.raw)
        return 0 if self.smoothing.startswith("add") else self.raw[g]

    def modified(self, n):
        t = [self.t(n, k) for k in range(5)]
        if t[1] and t[2] and t[3]:
            Y = t[1] / (t[1] + 2 * t[2])
            D = [k - (k + 1) * Y * t[k + 1] / t[k] for k in (1, 2, 3)]
            if min(D) > 1e-12:
                return D
        return 0.5, 1, 1.5

    def good_turing(self, n):
        t = [self.t(n, k) for k in range(7)]
        for K in (5, 4, 3, 2):
            if all(t[1 : K + 1]) and (A := (K + 1) * t[K + 1] / t[1]) < 1:
                d = {r: ((r + 1) * t[r + 1] / t[r] / r - A) / (1 - A) for r in range(1, K + 1)}
                if all(1e-12 < ratio <= 1 + 1e-12 for ratio in d.values()):
                    return d
        return {1: 0.5}

    def t(self, n, k):
        return sum(len(g) == n and c == k for g, c in self.c.items())

    def after(self, h):
        return {g[-1]: c for g, c in self.c.items() if g[:-1] == h and c}

    def kept(self, g):
        return g in [("<s>",), ("</s>",), ("<unk>",)] or self.raw[g] > self.prune[len(g) - 1]


def ngrams(tokens, n):
    return zip(*(tokens[i:] for i in range(n)), strict=False)


def arpa_rows(text):
    """{n-gram: (probability, back-off)} of a strict ARPA file."""
    rows = (line.split("\t") for line in text.split("\n") if "\t" in line)
    return {tuple(g.split(" ")): (float(p), float(*rest or [0])) for p, g, *rest in rows}


def backed_off(rows, g):
    """log10 p(last word | the others)."""
    return rows[g][0] if g in rows else rows.get(g[:-1], (0, 0))[1] + backed_off(rows, g[1:])


def arpa_score(rows, order, sentence):
    tokens = ("<s>", *(w if (w,) in rows else "<unk>" for w in sentence.split()), "</s>")
    ends = range(2, len(tokens) + 1)
    return sum(backed_off(rows, tokens[max(0, end - order) : end]) for end in ends)


def mixed(parts, weights, g):
    """The chance of an n-gram's last word. A part gives 0 to a word that it lacks."""
    return sum(
        weight * 10 ** backed_off(rows, tuple(w if (w,) in rows else "<unk>" for w in g))
        for rows, weight in zip(parts, weights, strict=True)
        if g[-1:] in rows
    )


def stationary(rows, order):
    """How often the model's own text ends in each history, by following every history there is."""
    words, masses = [g[0] for g in rows if len(g) == 1 and g != ("<s>",)], {("<s>",): 1.0}
    for _ in range(150):
        after = Counter({h: mass / 2 for h, mass in masses.items()})  # so that it cannot cycle
        for h, mass in masses.items():
            for w in words:
                onward = ("<s>",) if w == "</s>" else (*h, w)[1 - order :]
                after[onward] += mass / 2 * 10 ** backed_off(rows, (*h, w))
        masses = after
    return sum((Counter({h[i:]: m for i in range(len(h))}) for h, m in masses.items()), Counter())

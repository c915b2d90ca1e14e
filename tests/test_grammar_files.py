"""JSGF and NLTK's notation, as people write and save them, and `parse` on such files."""

import gzip
import json
import math
import unicodedata

import pytest
from conftest import A
from pytest import approx

import tallygram as tg

HOME = """#JSGF V1.0;
/** Commands.
 * @example open the café; */
grammar home;
public <command> = <verb> {action} [the] (café | 大门) {thing};  // one thing
<verb> = /3/ open | /1/ shut;
"""
CLAUSES = """# A comment.
S -> NP VP [1.0]
NP -> 'the' 'café' [0.25] | "New York" [0.25] \\
    | '小明' [0.5]
VP -> 'shuts' [1.0]  # another
"""


def chance(lm, text):
    return 10 ** lm.score(text)


@pytest.mark.parametrize(
    ("expansion", "text", "expected"),
    [
        ("a | b c", "b c", 1 / 2),
        ("/3/ a | /1.0f/ b | /0/ c", "b", 1 / 4),
        ("/3/ a | /0/ c", "c", 0),
        ("[a] b", "b", 1 / 2),
        ("[a | c] b", "c b", 1 / 4),
        ("a b*", "a b b", 1 / 8),
        ("(a b)+", "a b a b", 1 / 4),
        ("a+", "", 0),
        ("[a]*", "", 2 / 3),
        ("a <NULL> | <NULL>", "", 1 / 2),
        ("a | b <VOID> | c (<VOID> | <VOID>)", "a", 1),
        ('"New York" | "a \\" b"', 'a " b', 1 / 2),
        ("打开 电灯 | don't", "打开电灯", 1 / 2),
        ("a {x} {y\\}} <s> | b", "a b", 1 / 4),
        ("a <g.s> | b", "a b", 1 / 4),
        ("public import grammar", "public import grammar", 1),
        ("a; public <t> = a | b", "a", 3 / 4),
    ],
)
def test_jsgf_means_what_it_says(write, expansion, text, expected):
    assert chance(tg.load(write(f"grammar g; public <s> = {expansion};")), text) == approx(expected)


def test_nltk_rules_may_be_spread_unweighted_or_rounded(write):
    lm = tg.load(write("A -> 'a'\n%start S\nS->A 'b' | A\nS ->\n"))
    assert [chance(lm, text) for text in ("a b", "a", "")] == approx([1 / 3] * 3)
    assert chance(tg.load(write("S -> 'a' [.33] | 'b' [0.33] | 'c' [3.35e-1]")), "a") == approx(
        0.33 / 0.995
    )


def test_equal_weights_that_might_not_end_are_conditioned_on_ending(write):
    """Equal weights end with the chance z = 1/2, from z = (1 + 2 z^2) / 3."""
    lm = tg.load(write("E -> E '+' E | E '*' E | 'n'"))
    assert [chance(lm, "n"), chance(lm, "n + n")] == approx([2 / 3, 2 / 27])


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: f"\n\n{text}".replace("\n", " \t\n").strip(" \n").encode(),
        lambda text: unicodedata.normalize("NFD", text).encode(),
        lambda text: gzip.compress(text.encode()),
    ],
)
@pytest.mark.parametrize(("rules", "text"), [(HOME, "open café"), (CLAUSES, "the café shuts")])
def test_however_it_is_saved_the_grammar_is_the_same(write, saved, rules, text):
    clean, other = tg.load(write(rules)), tg.load(write(saved(rules), "other"))
    assert tg.parse(other, text) == tg.parse(clean, text) and tg.parse(clean, text).tree
    assert other.vocabulary == clean.vocabulary


def test_the_encoding_comes_from_the_header_or_the_option(write):
    declared = write(HOME.replace("V1.0", "V1.0 GB18030 zh").encode("gb18030"))
    assert chance(tg.load(declared), "shut 大门") == approx(1 / 16)
    silent = write(HOME.encode("gb18030"))
    assert chance(tg.load(silent, encoding="gb18030"), "shut 大门") == approx(1 / 16)
    with pytest.raises(tg.TallygramError, match=r"line 3: the text is not utf-8.*--encoding"):
        tg.load(silent)


def test_arpa_whose_prose_looks_like_a_rule_is_arpa(write):
    assert tg.load(write(f"words -> counts\n{A}")).score("red fox") == approx(-0.9)


def test_a_grammar_takes_a_tokenizer_and_a_case(write):
    path = write("public <s> = Call U.S.;")
    assert tg.load(path, tokenizer="space", case="lower").vocabulary[3:] == ["call", "u.s."]
    assert tg.parse(tg.load(path, case="lower"), "CALL u.s.").tree["children"] == ["CALL", "u.s."]
    assert tg.train(["a b"], like=path).tokenizer.name == "word"
    with pytest.raises(tg.OptionError, match="word or space"):
        tg.load(path, tokenizer="byte")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("public <s> = a\n<t>;", "line 2: the rule '<t>' is not defined"),
        ("public <s> = a | <t>;\n\n<t> = b <t>;", "line 3: the rule '<t>' can never finish"),
        ("public <s> = a;\n<t> = /1/ <t> | /0/ a;", "line 2: the rule '<t>' can never finish"),
        ("public <s> = <t>;\n<t> = /9/ <t> <t> | /1/ a;", "line 2: .*'<t>' .* may never end"),
        ("public <s> = a <VOID>;", "line 1: .* allows no sentence"),
        ("public <s> = a\n<t> = b;", "line 2: expected ; to end the rule '<s>'; found '='"),
        ("public <s> = a;\n<s> = b;", "line 2: .* defined twice"),
        ("public <s> = (a\n| b;", r"line 2: expected \) to close"),
        ("public <s> = a | ;", "line 1: expected a word"),
        ("public <s> = a {tag;", "line 1: .*found '{tag;'"),
        ("public <s> = a;\n/* open", r"line 2: .*found '/\*'"),
        ("public <s> = /1/ a |\nb;", "line 2: give a weight to every alternative"),
        ("public <s> = /-1/ a | /nan/ b;", "line 1: expected a weight of 0 or more"),
        ("public <s> = /0/ a;", "line 1: .* all 0"),
        ("<s> = a;", "no rule is public"),
        ("#JSGF V1.0 Klingon;\npublic <s> = a;", "line 1: the header's encoding 'Klingon'"),
        (f"public <s> =\n{'(' * 101}a{')' * 101};", "line 2: .* limit of 100"),
        (f"\npublic <s> = {'a ' * 1001};", "line 2: .* over 1,000"),
        ("S -> 'a' B\nB -> C", "line 2: the rule 'C' is not defined; .* quotes"),
        ("S -> 'a' | B\nB -> C\nC -> B 'c'", "line 2: the rule 'B' can never finish"),
        ("S -> A [1]\nA -> A A [0.51] | 'a' [0.49]", "line 2: the rule 'A' .* may never end"),
        ("S -> 'a' [0.5] | 'b' [0.4]", "line 1: .* sum to 0.9"),
        ("S -> 'a' [0.5] | 'b'", "line 1: .* no probability"),
        ("S -> 'a'\nS 'b'", "line 2: expected -> after 'S'"),
        ("S -> 'a'\nS -> 'b", "line 2: expected a rule's name, a word in quotes"),
        ("S -> NP[NUM=?n]", "line 1: expected"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_gets_its_file_line_and_cause(write, text, message):
    with pytest.raises(tg.TallygramError, match=rf"text\.txt, .*{message}"):
        tg.load(write(text))


def test_imports_by_name_by_star_by_package_and_in_a_circle(write, tmp_path):
    (tmp_path / "com").mkdir()
    write("grammar com.cities; public <city> = <own>; <own> = Oslo | Rome;", "com/cities.gram")
    write("grammar polite; import <main.own>; public <please> = please | <own>;", "polite.jsgf")
    imports = "grammar main; import <com.cities.city>; import <polite.*>;"
    lm = tg.load(
        write(f"{imports} public <s> = <please> <cities.city>; public <own> = hi;", "main.jsgf")
    )
    assert chance(lm, "hi Rome") == approx(1 / 8)
    assert tg.parse(lm, "please Oslo").tree["children"][0] == {
        "label": "please",
        "children": ["please"],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("import <none.*>;", "line 2: the grammar none is missing"),
        ("import <one.hidden>;", "line 2: .*one.jsgf has no public rule 'hidden'"),
        ("import <one.*>; import <two.*>;", "line 3: the rule '<x>' is in several imports"),
        ("import <../outside.x>;", "line 2: .* with no path"),
        ("import <..outside.x>;", "line 2: .* with no path"),
        ("import <link.x>;", "line 2: .* a link out of the grammar's folder"),
        ("import <bad.x>;", "bad.jsgf, line 2: the rule '<y>' is not defined"),
    ],
)
def test_faulty_imports(write, tmp_path, line, message):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/link.jsgf").symlink_to(write("public <x> = a;", "outside.jsgf"))
    for name in ("one", "two"):
        write("public <x> = a; <hidden> = b;", f"in/{name}.jsgf")
    write("\npublic <x> = <y>;", "in/bad.jsgf")
    with pytest.raises(tg.TallygramError, match=message):
        tg.load(write(f"grammar main;\n{line}\npublic <s> = <x>;", "in/main.jsgf"))


def test_tags_are_roles_with_the_text_as_it_was_typed(write):
    path = write("public <s> = (go (far  away) {where}) {all} [now] {when} <NULL> {done};")
    assert tg.parse(path, " go far   away").roles == [
        ("all", "go far   away"),
        ("where", "far   away"),
        ("done", ""),
    ]


def test_a_leaf_is_a_terminal_however_many_tokens_it_has(write):
    path = write(CLAUSES)
    for name in ("New York", "小明"):
        assert tg.parse(path, f"{name} shuts").tree["children"][0]["children"] == [name]


def test_the_command_draws_a_tree_or_prints_json(run, write):
    path = write(HOME, "home.jsgf")
    assert run("parse", path, "shut the 大门").lines == [
        "command",
        "├─ verb: shut",
        "├─ the",
        "└─ 大门",
        "",
        "action  shut",
        "thing   大门",
        "",
        "log10 probability -1.204120",
    ]
    run("convert", path, "home.lm")
    assert json.loads(run("parse", "home.lm", "open café", "--json").out) == {
        "tree": {"label": "command", "children": [{"label": "verb", "children": ["open"]}, "café"]},
        "log10_probability": approx(math.log10(3 / 16)),
        "roles": [{"role": "action", "text": "open"}, {"role": "thing", "text": "café"}],
    }
    assert "grammar" in run("info", "home.lm").out


def test_the_commands_say_what_was_expected(run, write):
    path = write(HOME, "home.jsgf")
    result = run("parse", path, "café open", "--json")
    assert json.loads(result.out) == {"tree": None, "log10_probability": None, "roles": []}
    assert "at character 1, found café; expected: open shut" in result.err
    explained = run("score", path, "--explain", stdin="café\n").out
    assert explained.startswith("-inf\tcafé -inf 0 expected: open shut\t")
    rows = json.loads(run("score", path, "--explain", "--json", stdin="café\n").out)["tokens"]
    assert rows[0]["expected"] == ["open", "shut"]
    assert "needs a grammar" in run("parse", write(A), "red fox").err


def test_javas_name_for_jis_and_a_backslash_in_a_tag(write):
    text = "#JSGF V1.0 JIS ja;\npublic <a> = はい {C:\\dir\\}};"
    assert tg.parse(write(text.encode("iso2022_jp"), "a.jsgf"), "はい").roles == [
        ("C:\\dir}", "はい")
    ]

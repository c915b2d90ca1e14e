"""The built-in grammars. The sentences and their roles are model-written and model-labelled."""

import json
import re
import sys

import pytest

import tallygram as tg

_ROLE = re.compile(r"([SPOAC])\[(.*?)\]")
_NAMES = {"S": "subject", "P": "predicate", "O": "object", "A": "adverbial", "C": "complement"}

CHINESE = """\
S[小明]A[昨天]P[买了]O[一本书]
S[我]P[爱]O[你]
S[张三]P[给了]O[李四]O[一本书]
S[李四]P[给了]O[王五]O[两本书]
S[王老师]P[教]O[我们]O[数学]。
S[我]P[不认识]O[他]
S[小明]P[没有吃]O[早饭]
S[她]P[是]O[我的老师]
S[那]P[不是]O[我的书]
S[他]把O[门]P[打开了]
请把O[窗户]P[关上]
S[杯子]A[被小猫]P[打破了]
S[我的钱包]P[被偷了]
S[孩子们]A[在公园里]P[踢]O[足球]
A[明天]S[我们]A[在教室里]P[考试]
S[小红的哥哥]P[买了]O[一辆红色的自行车]
S[我昨天买的书]P[丢了]
S[你]P[会说]O[英语]吗？
S[我]P[觉得]C[他很聪明]
 S[Tom] P[买了] O[3 个苹果]"""

ENGLISH = """\
S[Tom] P[bought] O[a book] A[yesterday].
S[John] P[gave] O[Mary] O[a book].
S[Mary] P[gave] O[a book] A[to John]
S[He] P[didn’t eat] O[the cake]
S[She] P[is not] O[my teacher].
S[The window] P[was broken] A[by the boy].
A[Yesterday] S[the children] P[played] O[football] A[in the garden].
S[The man who lives next door] P[walks] O[his dog] A[every morning].
S[My sister's friend] P[has never visited] O[Paris].
S[Dogs] P[chase] O[cats]
O[What] did S[she] P[buy]?
There P[is] S[a book] A[on the table].
P[Close] O[the door], please.
S[I] P[think] C[he left]."""


def leaves(tree):
    return [tree] if isinstance(tree, str) else [w for c in tree["children"] for w in leaves(c)]


@pytest.mark.parametrize(
    ("language", "marked"),
    [("zh", line) for line in CHINESE.split("\n")] + [("en", line) for line in ENGLISH.split("\n")],
)
def test_everyday_clauses(language, marked):
    parsed = tg.parse(language, text := _ROLE.sub(r"\2", marked))
    assert parsed.roles == [(_NAMES[role], words) for role, words in _ROLE.findall(marked)]
    assert [text[start:end] for start, end in parsed.spans] == [words for _, words in parsed.roles]
    assert "".join(leaves(parsed.tree)) == text.replace(" ", "")
    assert parsed.log10_probability < 0


@pytest.mark.parametrize("language", ["zh", "en"])
def test_odd_text_has_no_roles_and_long_text_is_refused(language):
    for text in ("", "  ", "?!", "\0", "🙂"):
        assert tg.parse(language, text).roles == []
    assert leaves(tg.parse(language, "z" * 100_000).tree) == ["z" * 100_000]
    with pytest.raises(tg.TallygramError, match="limit"):
        tg.parse(language, "猫 " * 100_000)
    with pytest.raises(tg.OptionError, match="one sentence"):
        tg.parse(language, "a\nb")


def test_the_command_takes_a_language(run):
    roles = json.loads(run("parse", "zh", "我爱你", "--json").out)["roles"]
    assert roles[1] == {"role": "predicate", "text": "爱"}
    assert "NOUN: book" in run("parse", "en", "She read a book").out
    assert run("parse", "en", "She left", "--case", "lower").status == 2


def test_a_missing_tagger_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rjieba", None)
    with pytest.raises(tg.TallygramError, match=r"tallygram\[zh\]"):
        tg.parse("zh", "我爱你")

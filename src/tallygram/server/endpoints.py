"""`POST /api/<verb>`. The docstrings are the API's own documentation."""

from typing import Any

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool

import tallygram
from tallygram.base.errors import excerpt, require
from tallygram.base.options import COMPLETION_TOKENS
from tallygram.model import LanguageModel
from tallygram.server import answers, generating, questions
from tallygram.tasks.shading import colour


async def complete(request: Request, question: questions.Complete) -> list[answers.Completion]:
    """The likeliest ways to go on: whole texts, with probabilities given what was typed."""
    lm, rows = _model(request, question), None
    if not (question.whole or question.cache):  # quicker than the way to a thread and back
        max_tokens = question.max_tokens or COMPLETION_TOKENS
        rows = lm.complete_at_once(question.text, question.k, max_tokens, bos=question.bos)
    if rows is None:
        rows = await run_in_threadpool(lm.complete, **question.keywords())
    return [{"text": text, "probability": chance} for text, chance in rows]


def predict(request: Request, question: questions.Predict) -> list[answers.Prediction]:
    """The likeliest next tokens."""
    return answers.predictions(_model(request, question).predict(**question.keywords()))


def score(request: Request, question: questions.Score) -> answers.Score:
    """The text's log10 probability."""
    return {"score": _model(request, question).score(**question.keywords())}


def explain(request: Request, question: questions.Explain) -> answers.Explanation:
    """Each token's score and matched n-gram, and the text in runs that are shaded by surprise."""
    choices = question.k * len(question.text)
    questions.require_at_most("k times the text's length", choices, questions.MAX_CHOICES_IN_ALL)
    rows = _model(request, question).explain(**question.keywords())
    tokens: list[Any] = [
        row._asdict() | {"ngram": ngram, "likelier": answers.predictions(likelier)}
        for row, ngram, likelier in zip(rows, rows.ngrams, rows.likelier, strict=True)
    ]
    runs: list[answers.Run] = [
        {"text": run.text, "colour": colour(run.shade), "tokens": run.tokens} for run in rows.runs()
    ]
    return {"score": sum(row.score for row in rows), "tokens": tokens, "runs": runs}


async def generate(request: Request, question: questions.Generate) -> list[answers.Line]:
    """Write lines. A stream has a line of JSON for each step, and then one with the `text`."""
    lines: Any = await generating.generate(request, _model(request, question), question)
    return lines


def tokenize(request: Request, question: questions.Tokenize) -> list[str]:
    """The text's tokens."""
    require(not (question.tokenizer and question.model), "give a tokenizer or a model, not both")
    tokenizer = question.tokenizer or _model(request, question).tokenizer
    return tallygram.load_tokenizer(tokenizer).tokenize(question.text)


def parse(request: Request, question: questions.Parse) -> answers.Parse:
    """A sentence's best tree and its roles. Outside the grammar the tree is null."""
    require(not (question.grammar and question.model), "give a grammar or a model, not both")
    found = tallygram.parse(question.grammar or _model(request, question), question.text)
    answer = found.as_dict() | ({} if found.tree else {"log10_probability": None})
    response: Any = JSONResponse(answer)  # a tree can be deeper than orjson goes
    return response


VERBS = (complete, predict, score, explain, generate, tokenize, parse)


def _model(request: Request, question: questions.Question) -> LanguageModel:
    models: dict[str, LanguageModel] = request.app.state.models
    if question.model is None:
        return next(iter(models.values()))
    if question.model not in models:
        raise HTTPException(404, f"no model is named {excerpt(question.model)}; see /api/models")
    return models[question.model]

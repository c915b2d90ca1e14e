"""What the API answers: the JSON of the command line. An impossible score is null."""

from typing import NotRequired

from typing_extensions import TypedDict  # Pydantic cannot read `typing`'s before Python 3.12


class Problem(TypedDict):
    detail: str


class Health(TypedDict):
    status: str


class Model(TypedDict):
    name: str
    kind: str
    order: int
    tokenizer: str
    vocabulary: int


class Score(TypedDict):
    score: float | None


class Prediction(TypedDict):
    token: str
    probability: float


class Completion(TypedDict):
    text: str
    probability: float


class TokenScore(Score):
    token: str
    span: tuple[int, int]
    order: int
    unknown: bool
    ngram: list[str]
    likelier: list[Prediction]
    expected: NotRequired[list[str]]


class Run(TypedDict):
    text: str
    colour: str
    tokens: list[int]


class Explanation(Score):
    tokens: list[TokenScore]
    runs: list[Run]


class Step(Prediction):
    context: str
    added: str
    choices: list[Prediction]


class Line(TypedDict):
    text: str
    steps: NotRequired[list[Step]]


class Tree(TypedDict):
    label: str
    children: "list[Tree | str]"


class Role(TypedDict):
    role: str
    text: str


class Parse(TypedDict):
    tree: Tree | None
    log10_probability: float | None
    roles: list[Role]


def predictions(ranked: list[tuple[str, float]]) -> list[Prediction]:
    return [{"token": token, "probability": chance} for token, chance in ranked]

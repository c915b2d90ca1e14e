"""What a request may ask, and the limits on it. Names and defaults are those of the verbs."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from tallygram.base import options
from tallygram.base.errors import require

MAX_BODY_BYTES = 1 << 20
MAX_CHARACTERS = 100_000
MAX_PARSED_CHARACTERS = 1_000
MAX_PREDICTIONS = 1_000
MAX_COMPLETIONS = 100
MAX_COMPLETION_TOKENS = 200
MAX_GENERATED_TOKENS = 4_096
MAX_TOKENS_IN_ALL = 50_000
MAX_LINES = 100
MAX_BEAM = 64
MAX_CHOICES = 20
MAX_CHOICES_IN_ALL = 200_000

Bos = Annotated[bool, Field(description="Whether the text starts a sentence.")]
Cache = Annotated[bool, Field(description="Adapt to the text's earlier lines.")]
Choices = Annotated[int, Field(ge=0, le=MAX_CHOICES, description="Other tokens to list for each.")]


def require_at_most(what: str, amount: int, limit: int) -> None:
    require(amount <= limit, f"{what} must be at most {limit:,}; got {amount:,}")


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    text: str = Field(max_length=MAX_CHARACTERS)
    model: str | None = Field(None, description="A name from /api/models; by default the first.")

    def keywords(self, *unwanted: str) -> dict[str, Any]:
        """What was asked, for the verb. Its own defaults fill in the rest."""
        return self.model_dump(exclude_defaults=True, exclude={"model", *unwanted})


class Prompt(Question):
    text: str = Field("", max_length=MAX_CHARACTERS)
    bos: Bos = True
    cache: Cache = False


class Score(Question):
    bos: Bos = True
    eos: bool = Field(True, description="Whether the text ends a sentence.")
    cache: Cache = False


class Explain(Score):
    k: Choices = 0


class Predict(Prompt):
    k: int = Field(options.PREDICTIONS, ge=1, le=MAX_PREDICTIONS)


class Complete(Prompt):
    k: int = Field(options.COMPLETIONS, ge=1, le=MAX_COMPLETIONS)
    max_tokens: int | None = Field(
        None,
        ge=1,
        le=MAX_COMPLETION_TOKENS,
        description=f"By default {options.COMPLETION_TOKENS}, or {options.LINE_TOKENS} if whole.",
    )
    whole: bool = Field(False, description="Finished lines only.")


class Generate(Prompt):
    n: int = Field(1, ge=1, le=MAX_LINES, description="How many lines.")
    max_tokens: int = Field(options.LINE_TOKENS, ge=0, le=MAX_GENERATED_TOKENS)
    temperature: float = Field(1.0, description="Below 1 is tamer; 0 is greedy.")
    top_k: int | None = Field(None, le=MAX_PREDICTIONS)
    top_p: float | None = None
    min_p: float | None = None
    repetition_penalty: float = Field(1.0, le=1e6)
    beam: int | None = Field(None, le=MAX_BEAM, description="Search, and do not sample.")
    seed: int | None = Field(None, ge=0)
    trace: bool = Field(False, description="Add each line's steps.")
    stream: bool = Field(False, description="Answer in lines of JSON, a step at a time.")
    k: Choices = 0


class Tokenize(Question):
    tokenizer: Literal["word", "space", "char", "byte", "jieba"] | None = Field(
        None, description="A built-in tokenizer, in place of the model's."
    )


class Parse(Question):
    text: str = Field(max_length=MAX_PARSED_CHARACTERS)
    grammar: Literal["zh", "en"] | None = Field(
        None, description="A built-in grammar, in place of the model."
    )

"""The values, defaults and limits that Python and the command line share."""

from tallygram.base.errors import require

NETWORKS = ("feedforward", "lstm", "transformer")
KINDS = ("ngram", "class", "ensemble", *NETWORKS)
TOKENIZERS = ("word", "space", "char", "byte", "jieba", "bpe")
NORMALIZATIONS = ("none", "nfc", "nfkc", "ccnet", "datatrove")
CASES = ("lower", "upper")
SMOOTHINGS = (
    "kneser-ney",
    "mle",
    "add-one",
    "add-k",
    "katz",
    "stupid-backoff",
    "jelinek-mercer",
    "witten-bell",
    "absolute",
)

ORDER = 5
ADD_K = 0.01
PREDICTIONS = 10
COMPLETIONS = 5
COMPLETION_TOKENS = 3
LINE_TOKENS = 50
BPE_TOKENS = 32_000
CLASSES = 200

MAX_ORDER = 64
MAX_LINE_BYTES = 1 << 30
MAX_TOKENS = (1 << 32) - 1
MAX_BPE_TOKENS = 1_000_000
MAX_CLASSES = 5_000
MAX_COUNT = 1 << 53


def check_order(order: int) -> None:
    require(1 <= order <= MAX_ORDER, f"order must be from 1 to {MAX_ORDER}; got {order}")

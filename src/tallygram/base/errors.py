"""The errors that Tallygram raises on purpose."""


class TallygramError(ValueError):
    """Bad input. The message names the file, the line and the cure, where there are such."""


class OptionError(TallygramError):
    """An option has a value that it cannot take. The command line exits with 2."""


def require(condition: object, message: str) -> None:
    """Raise `OptionError(message)` unless the condition holds."""
    if not condition:
        raise OptionError(message)


def require_one_of(option: str, value: object, choices: tuple[str, ...]) -> None:
    require(value in choices, f"{option} must be one of {', '.join(choices)}; got {value!r}")


def excerpt(text: bytes | str, width: int = 60) -> str:
    """The start of a user's text, quoted and safe to show in a message."""
    shown = text[:width].decode(errors="replace") if isinstance(text, bytes) else text[:width]
    return repr(shown + "..." * (len(text) > width))

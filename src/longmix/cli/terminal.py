"""What reaches the terminal: results on standard output, and everything else on standard error."""

import io
import re
import shlex
import sys
from typing import Any

from longmix.errors import DataError

_KEYWORDS = (
    "family|link|residual|dispersion|zero_inflation|weights|event|method|quadrature|hold|df|vcov|"
    "at|average|adjust|control|scale|conf_level|priors|test|working|probability_weights|trend|rank|"
    "alternative"
)
# The library's messages name Python's arguments: 'family="binomial"', "event=" or "na= (--na)".
_WITH_FLAG = re.compile(r"\b\w+=\S* \((--[^()]+)\)")
_AT = re.compile(r'at=\{"([^"]+)": \[?([^\]}]+)\]?\}')
_KEYWORD = re.compile(rf"""(?<![\w(-])({_KEYWORDS})=(?:(["'][^"']*["'])|(?=[\s.,]|$))""")


def prepare_streams() -> None:
    """Let a terminal that lacks a character show its code, in place of an error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def show(text: str) -> None:
    emit(harmless(text) + "\n")


def emit(text: str) -> None:
    """Write to standard output now, while Typer can still end quietly on a closed pipe."""
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        # Python would try to flush it again on the way out.
        sys.stdout = io.StringIO()
        raise DataError(f"Cannot write the output: {error.strerror}.") from error


def note(text: str) -> None:
    print(harmless(text), file=sys.stderr)


def show_error(message: str) -> None:
    note(f"error: {with_flags(message)}")
    if "back quotes" in message:
        note("Then put single quotes around the formula, or the shell will take the back quotes.")


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    note(f"warning: {' '.join(with_flags(str(message)).split())}")


def harmless(text: str) -> str:
    """Lines of text without anything that a terminal would act on."""
    from longmix.tables.formatting import printable

    return "\n".join(map(printable, text.split("\n")))


def with_flags(message: str) -> str:
    """A message of the library's, with options in place of Python's arguments."""

    def flag(found: re.Match[str]) -> str:
        return f"--{found[1].replace('_', '-')} {found[2] or ''}".strip()

    def values(at: re.Match[str]) -> str:
        return f"--at {shlex.quote(at[1])}=" + re.sub('[ "]', "", at[2])

    message = re.sub(r"^quadrature=", "--quadrature ", _AT.sub(values, message))
    message = re.sub(
        r'emmeans\(("[^"]+")\)\.contrast\(\)', r"--emmeans \1 --contrast pairwise", message
    )
    message = message.replace('contrast("control")', "--contrast control")
    message = message.replace('at="mean"', "--anova-at mean").replace("n_jobs=", "--jobs ")
    return _KEYWORD.sub(flag, _WITH_FLAG.sub(r"\1", message))

"""Keeps values that may be secrets out of everything that leaves this process."""

from __future__ import annotations

import re

from . import setup

MASK = "<masked>"
_SECRET_NAME = (
    r"(?i)pass(w|phrase|\b|_)|pwd.|secret|token|credential|auth(?!or\b)|api.?key|_key|private|cookie|dsn|signing"
)
_LOOKS_SECRET = (
    r"(?<=://)[^/\s:@]*:[^/\s@]+(?=@)"  # credentials in a URL
    r"|(?<=Bearer )\S+"
    r"|(?<![\w/.-])(?=[\w+=-]*\d)(?=[\w+=-]*[A-Za-z0-9]{16})[\w+=-]{20,}"  # a long run of letters and digits
)
_at_start = dict(setup.real.environ)


def is_secret_name(name: str) -> bool:
    return not setup.SHOW_SECRETS and re.search(_SECRET_NAME, name) is not None


def scrub(text: str) -> str:
    """Masks what looks like a secret, and the values of variables that are named like one or that tests have set."""
    text = text.replace(setup.ROOT + "/", "")
    if setup.SHOW_SECRETS:
        return text
    variables = [*_at_start.items(), *setup.real.environ.items()]
    values = {
        value
        for name, value in variables
        if len(value) >= 6 and name != "PYTEST_CURRENT_TEST" and (is_secret_name(name) or _at_start.get(name) != value)
    }
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, MASK)

    def unless_harmless(shortened: re.Match[str]) -> str:
        is_secret = any(value.startswith(shortened[1]) and value.endswith(shortened[2]) for value in values)
        return repr(MASK) if is_secret else shortened[0]

    # pytest cuts the middle out of a long value.
    text = re.sub(r"'([^'\n]{3,}?)\.\.\.([^'\n]{3,})'", unless_harmless, text)
    return re.sub(_LOOKS_SECRET, MASK, text)

"""Reads unquoted YAML scalars as kubectl does, which differs from PyYAML's own reading."""

import re
from decimal import Decimal

_WORDS: dict[str, object] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("null ~", None))
    for word in words.split()
    for spelling in (word, word.capitalize(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_JSON = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")


def resolve(text: str) -> object:
    """Return the value of an unquoted scalar.

    Dates and 1:30 stay text, y and n are booleans, 010 is eight, and 1e3 and 1.0 are integers.
    """
    if text in _WORDS:
        return _WORDS[text]
    if _NOT_JSON.fullmatch(text):
        raise ValueError(f"{text} is a number that JSON cannot hold")
    digits = text.replace("_", "") if text[0] in "+-0123456789" else text
    if _INTEGER.fullmatch(digits) and len(digits) < 70:
        octal = re.fullmatch(r"[-+]?0[0-7]+", digits)
        return int(digits, 8 if octal else 0)
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        return int(Decimal(repr(number))) if number.is_integer() else number
    return text


def as_key(value: object) -> str:
    """Return a mapping's key as text, as JSON requires. A bare `on:` thus becomes "true"."""
    if value is None or isinstance(value, dict | list):
        raise ValueError("a key must be text")
    return str(value).lower() if isinstance(value, bool) else str(value)

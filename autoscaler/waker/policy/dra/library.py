"""The functions that Kubernetes adds to CEL for device selectors.

A quantity or a version is "boxed" as bytes: a tag and a canonical spelling, so that `==` works.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

from semver import Version

from autoscaler.api.scalars import amount, parse_quantity
from autoscaler.policy.cel import Function

Boxed = bytes

_BOX, _LIST = "bytes", "list<dyn>"
_SCALARS = ("int", "bool", "string", _BOX)
# The tags are not valid UTF-8, so that string() refuses these values as it does in Kubernetes.
_QUANTITY, _VERSION = b"\xfe", b"\xff"


def _box(number: Decimal) -> Boxed:
    return _QUANTITY + str(number.normalize() or 0).encode()


def quantity(text: str) -> Boxed:
    """Return a Kubernetes quantity, such as 40Gi, as a boxed value."""
    size = amount(parse_quantity(text.removeprefix("-")))
    return _box(-size if text.startswith("-") else size)


def semver(text: str, normalize: bool = False) -> Boxed:
    """Return a version as a boxed value. `normalize` also accepts forms such as v1.02."""
    if normalize:
        parts = [re.sub(r"^0+(?=[0-9])", "", p) for p in text.removeprefix("v").split(".", 2)]
        text = ".".join([*parts, "0", "0"][:3])
    return _VERSION + str(Version.parse(text).replace(build=None)).encode()


def _number(boxed: Boxed | int) -> Decimal:
    if isinstance(boxed, int):
        return Decimal(boxed)
    if not boxed.startswith(_QUANTITY):
        raise ValueError("a quantity is needed here")
    return Decimal(boxed[1:].decode())


def _version(boxed: Boxed) -> Version:
    if not boxed.startswith(_VERSION):
        raise ValueError("a version is needed here")
    return Version.parse(boxed[1:].decode())


def _compare(left: Boxed, right: Boxed) -> int:
    if left.startswith(_VERSION):
        return _version(left).compare(_version(right))
    return int(_number(left).compare(_number(right)))


def _is_integer(boxed: Boxed) -> bool:
    number = _number(boxed)
    return number == number.to_integral_value() and abs(number) < 2**63


def _as_integer(boxed: Boxed) -> int:
    if not _is_integer(boxed):
        raise ValueError("the quantity is not an integer")
    return int(_number(boxed))


def _parses(parse: Callable[..., Boxed], *arguments: Any) -> bool:
    with suppress(ValueError):
        return bool(parse(*arguments))
    return False


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    # Python's own `re` can take exponential time on a user's pattern, while it holds the GIL.
    import re2

    options = re2.Options()
    options.log_errors = False
    matches = [match.group() for match in re2.finditer(pattern, text, options)]
    return matches if most < 0 else matches[:most]


def _method(name: str, parameters: list[str], returns: str, call: Callable[..., Any]) -> Function:
    return Function(name, parameters, returns, call, is_member=True)


def functions() -> Iterator[Function]:
    """Yield the functions for quantities, versions and regular expressions.

    Numbers are returned as `dyn`, since only then may an int be compared with a double.
    """
    yield Function("quantity", ["string"], _BOX, quantity)
    yield Function("isQuantity", ["string"], "bool", partial(_parses, quantity))
    yield Function("sign", [_BOX], "dyn", lambda q: int(_number(q).compare(0)))
    yield _method("isInteger", [_BOX], "bool", _is_integer)
    yield _method("asInteger", [_BOX], "dyn", _as_integer)
    yield _method("asApproximateFloat", [_BOX], "dyn", lambda q: float(_number(q)))
    for other in (_BOX, "int"):
        yield _method("add", [_BOX, other], _BOX, lambda a, b: _box(_number(a) + _number(b)))
        yield _method("sub", [_BOX, other], _BOX, lambda a, b: _box(_number(a) - _number(b)))

    for parameters in (["string"], ["string", "bool"]):
        yield Function("semver", parameters, _BOX, semver)
        yield Function("isSemver", parameters, "bool", partial(_parses, semver))
    yield _method("major", [_BOX], "dyn", lambda v: _version(v).major)
    yield _method("minor", [_BOX], "dyn", lambda v: _version(v).minor)
    yield _method("patch", [_BOX], "dyn", lambda v: _version(v).patch)

    yield _method("compareTo", [_BOX, _BOX], "dyn", _compare)
    yield _method("isGreaterThan", [_BOX, _BOX], "bool", lambda a, b: _compare(a, b) > 0)
    yield _method("isLessThan", [_BOX, _BOX], "bool", lambda a, b: _compare(a, b) < 0)

    yield _method("find", ["string"] * 2, "string", lambda s, p: "".join(_find_all(s, p, 1)))
    yield _method("findAll", ["string"] * 2, "list<string>", _find_all)
    yield _method("findAll", ["string", "string", "int"], "list<string>", _find_all)
    for scalar in _SCALARS:
        yield _method("includes", [scalar, scalar], "bool", lambda one, x: one == x)


def list_functions() -> Iterator[Function]:
    """Yield the functions that take lists.

    They are kept apart because the CEL library crashes the process if it passes one of them a list
    that holds an optional.
    """
    yield _method("sum", [_LIST], "dyn", sum)
    yield _method("min", [_LIST], "dyn", min)
    yield _method("max", [_LIST], "dyn", max)
    yield _method("isSorted", [_LIST], "bool", lambda items: items == sorted(items))
    yield Function("sets.contains", [_LIST] * 2, "bool", lambda a, b: all(x in a for x in b))
    yield Function("sets.intersects", [_LIST] * 2, "bool", lambda a, b: any(x in a for x in b))
    for scalar in _SCALARS:
        yield _method("includes", [_LIST, scalar], "bool", lambda items, x: x in items)

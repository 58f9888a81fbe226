"""Compiles and runs expressions in the Common Expression Language (CEL).

The library takes 21 MB of memory, so it is imported only when the first Environment is made.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cel_expr_python import cel


class CelError(Exception):
    """An expression does not compile, or fails on its input."""


@dataclass(frozen=True)
class Function:
    """One overload of a function that expressions may call. Types are as in CEL: `list<int>`."""

    name: str
    parameters: Sequence[str]
    returns: str
    call: Callable[..., Any]
    is_member: bool = False


def _sum(numbers: list[Any]) -> int:
    # CEL's type checker cannot know the element type of a list that was read from an object.
    if any(type(number) is not int for number in numbers):
        raise ValueError("sum takes a list of integers")
    return sum(numbers)


SUM = Function("sum", ["list<int>"], "int", _sum)


_TOKEN = re.compile(
    r"""//[^\n]*|\b[bB]?[rR](?P<raw>'{3}|"{3}|'|").*?(?P=raw)"""
    r"""|(?P<quote>'{3}|"{3}|'|")(?:\\.|.)*?(?P=quote)|(?P<name>\w*)\s*\(|\)""",
    re.DOTALL,
)
# Wrapped around an expression that gives a list, this replaces each element that is not a plain
# scalar with null. `Environment.compile` says why.
_SCREEN = (
    "cel.bind(it, dyn(",
    "\n), type(it) != list ? it : it.map(x, type(x) in [int, string, bool, double] ? x : null))",
)


def _screened(text: str, functions: Collection[str]) -> str:
    """Return the expression with _SCREEN around the argument of each call to these functions."""
    closers: list[str] = []

    def around(token: re.Match[str]) -> str:
        if token["name"] is None:
            return closers.pop() + ")" if token[0] == ")" else token[0]
        opener, closer = _SCREEN if token["name"] in functions else ("", "")
        closers.append(closer)
        return token[0] + opener

    return _TOKEN.sub(around, text)


def _cause(error: object) -> str:
    """Return the library's message without its status codes and its drawing of the expression.

    The library offers its errors only as text, so this matches on that text.
    """
    lines = (line for line in str(error).splitlines() if not line.startswith(" | "))
    text = "; ".join(line.rpartition("ERROR: <input>:")[2] for line in lines)
    code, _, rest = text.partition(": ")
    return rest.removesuffix(f" [{code}]") if code.isupper() else text


class Program:
    """A compiled expression, which is evaluated by calling it."""

    def __init__(self, expression: "cel.Expression", error: "cel.Type", returns: str) -> None:
        self._expression = expression
        self._returns = returns
        self._error = error

    def __call__(self, variables: Mapping[str, Any]) -> Any:
        """Evaluate the expression, or raise CelError.

        The variables and the result are plain dicts, lists and scalars. Integers must fit 64 bits.
        """
        try:
            value = self._expression.eval(data=variables)
            # The library raises only at its limit on iterations, and returns any other error.
            if value.type() == self._error:
                raise CelError(_cause(value.plain_value()))
            # A list or map that the caller did not ask for has not been screened, so is unsafe.
            kind = value.type().name().lower().partition("<")[0]
            if kind in ("list", "map") and not self._returns.startswith(kind):
                raise CelError(f"it gives a {kind}, and must give {self._returns}")
            return value.plain_value()
        except RuntimeError as error:
            raise CelError(_cause(error)) from error


class Environment:
    """The variables and functions that a family of expressions may use."""

    def __init__(
        self,
        variables: Mapping[str, str],
        functions: Sequence[Function] = (),
        optionals: bool = True,
    ) -> None:
        """Declare the functions, and the variables, which map each name to its CEL type."""
        from cel_expr_python import cel
        from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

        overloads: dict[str, list[cel.Overload]] = {}
        for number, function in enumerate(functions):
            overload = cel.Overload(
                f"{function.name}_{number}",
                cel.Type(function.returns),
                [cel.Type(parameter) for parameter in function.parameters],
                is_member=function.is_member,
                impl=function.call,
            )
            overloads.setdefault(function.name, []).append(overload)
        self._type = cel.Type
        self._list_takers = {f.name for f in functions if f.parameters == ["list<int>"]}
        self._environment = cel.NewEnv(
            variables={name: cel.Type(type_) for name, type_ in variables.items()},
            extensions=[
                ext_lists.ExtLists(),
                ext_bindings.ExtBindings(),
                ext_strings.ExtStrings(),
                *([ext_optional.ExtOptional()] if optionals else ()),
            ],
            functions=[cel.FunctionDecl(name, variants) for name, variants in overloads.items()],
        )

    def compile(self, text: str, returns: str) -> Program:
        """Compile an expression, or raise CelError if it is invalid or can never give `returns`.

        An expression of dynamic type is accepted, so the caller must still check each result.
        """
        try:
            expression = self._environment.compile(text)
            result_type = expression.return_type().name().lower()
            # The library crashes the process when it hands us a list that holds an optional.
            safe = _screened(text, self._list_takers) if self._list_takers else text
            safe = safe.join(_SCREEN) if returns.startswith("list") else safe
            expression = expression if safe == text else self._environment.compile(safe)
        except RuntimeError as error:
            raise CelError(_cause(error)) from error
        if result_type not in (returns, "dyn", f"{returns.partition('<')[0]}<dyn>"):
            raise CelError(f"it gives {result_type}, and must give {returns}")
        return Program(expression, self._type.ERROR, returns)

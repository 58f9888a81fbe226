"""Evaluates the CEL selectors of DeviceClasses and requests on a device."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from autoscaler.api.devices import Attribute, Device
from autoscaler.policy.cel import CelError, Environment, Program
from autoscaler.waker.policy.dra import library

_STRING = r"""(?<!\\)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_LOOKUP = re.compile(rf"(//.*|{_STRING})|\bdevice\s*\.\s*(attributes|capacity)(?=\s*\[)")
_WITH_TEXT = re.compile(rf"""//.*|{_STRING}|\.(\w+)\s*==\s*(?=['"])""")


@cache
def _environment(optionals: bool) -> Environment:
    functions = [*library.functions(), *(() if optionals else library.list_functions())]
    return Environment({"device": "map<string,dyn>"}, functions, optionals)


def load() -> None:
    """Import the CEL library now, so that the import does not use up a search's time."""
    _environment(optionals=False)


def _compile(text: str) -> Program:
    """Compile a selector with either list functions or optionals, and never with both.

    The two together can crash the process, and anyone who may create a claim can write a selector.
    """
    with suppress(CelError):
        return _environment(optionals=False).compile(text, "bool")
    return _environment(optionals=True).compile(text, "bool")


class _Selector:
    """A compiled selector, rewritten so that unknown attribute domains behave as in Kubernetes.

    There, looking up an unknown domain gives an empty map, yet the domain is not `in
    device.attributes`. No plain map does both, so lookups are sent to a copy of the map that has an
    empty entry for each string in the expression.
    """

    def __init__(self, text: str) -> None:
        self.empty: dict[str, Any] = {literal[1:-1]: {} for literal, _ in _LOOKUP.findall(text)}
        self.compared_with_text = set(_WITH_TEXT.findall(text))
        # The copy's name is in capitals and of the same length, so errors name the right column.
        text = _LOOKUP.sub(
            lambda match: match[1] or match[0].replace(match[2], match[2].upper()), text
        )
        self.program = _compile(text)


_compiled = lru_cache(maxsize=256)(_Selector)


def _value(attribute: Attribute) -> Any:
    values = [library.semver(str(v)) if attribute.is_version else v for v in attribute.values]
    return values if attribute.scalar is None else values[0]


def _by_domain(driver: str, entries: Iterable[tuple[str, Any]]) -> dict[str, dict[str, Any]]:
    """Group `domain/name` entries by domain. A name with no domain belongs to the driver's."""
    domains: dict[str, dict[str, Any]] = {}
    for key, value in entries:
        domain, _, name = key.rpartition("/")
        domains.setdefault(domain or driver, {})[name] = value
    return domains


class Subject:
    """A device, as selectors see it."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._results: dict[str, bool] = {}
        self._fields: Mapping[str, Any] = {}

    def _read(self) -> Mapping[str, Any]:
        device = self._device
        attributes = ((k, _value(a)) for k, a in device.attributes.items() if a.values)
        capacity = ((key, library.quantity(size)) for key, size in device.capacity.items())
        try:
            return {
                "driver": device.driver,
                "allowMultipleAllocations": bool(device.allow_multiple_allocations),
                "attributes": _by_domain(device.driver, attributes),
                "capacity": _by_domain(device.driver, capacity),
            }
        except ValueError as error:
            raise CelError(str(error)) from error

    def matches(self, expression: str) -> bool:
        """Return whether the selector matches this device. Raise CelError if it fails."""
        if expression not in self._results:
            self._results[expression] = self._evaluate(_compiled(expression))
        return self._results[expression]

    def _evaluate(self, selector: _Selector) -> bool:
        for key, attribute in self._device.attributes.items():
            # Comparing a version with a string is an error in Kubernetes, but our CEL library
            # would merely return false.
            if (
                attribute.version
                and (name := key.rpartition("/")[2]) in selector.compared_with_text
            ):
                raise CelError(
                    f"{name} is a version: compare it with semver('{attribute.version}')"
                )
        fields = self._fields = self._fields or self._read()
        empty = {**selector.empty, self._device.driver: {}}
        padded = {name.upper(): empty | fields[name] for name in ("attributes", "capacity")}
        result = selector.program({"device": {**fields, **padded}})
        if not isinstance(result, bool):
            raise CelError("it must give true or false")
        return result

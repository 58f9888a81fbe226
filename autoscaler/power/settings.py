"""Parses the flag --spec or --also-read into the settings of one driver."""

import json
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from autoscaler.api.meta import Model
from autoscaler.api.power import ABILITIES, Driver
from autoscaler.power import Misconfigured

Settings = Model

DRIVERS: dict[str, type[Settings]] = {
    driver.value: ABILITIES[driver].settings
    for driver in Driver
    if ABILITIES[driver].implementation
}
"""The settings model of each driver that runs in a pod, by its key."""
_REMEDIES = {
    "extra_forbidden": "there is no such field, so correct or remove it",
    "missing": "this field is required, so add it",
    "model_type": "write a mapping of fields",
    "string_type": "write text, in quotes",
}
_FORMS = {
    "url": "http:// or https:// and a host, with no spaces",
    "mac": "six pairs of hex digits, such as 02:00:5e:10:00:01",
    "host": "a name or an address alone",
    "address": "a name or an address alone",
    "secretName": "a Secret's name, in lower case",
}


def _load(text: str, flag: str) -> Any:
    """Return the JSON or YAML value in the text, or in the file that `@FILE` names."""
    if text.startswith("@"):
        try:
            text = Path(text[1:]).read_text(encoding="utf-8")
        except (OSError, ValueError):
            raise Misconfigured(f"{flag} {text} cannot be read: name a text file") from None
    try:
        # Not all JSON is YAML: an escaped emoji is not.
        return json.loads(text)
    except ValueError:
        pass
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        # The parser's own message quotes the text, where someone may have put a password.
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}" if mark else "it"
        raise Misconfigured(f"{flag} is neither YAML nor JSON: correct {place}") from None


def _explain(driver: str, fault: ErrorDetails) -> str:
    """Return the field's path and a remedy for one validation error, without the value."""
    path = [driver, *(str(part) for part in fault["loc"] if part != "[key]")]
    remedy = _REMEDIES.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    if fault["type"] == "string_pattern_mismatch" and path[-1] in _FORMS:
        remedy = f"write {_FORMS[path[-1]]}"
    return f"{'.'.join(path)}: {remedy}"


def parse(text: str, flag: str = "--spec") -> Settings:
    """Return the settings of the one driver in the text, or raise Misconfigured."""
    content = _load(text, flag)
    keys = list(content) if isinstance(content, dict) else []
    if len(keys) != 1 or keys[0] not in DRIVERS:
        given = f", not {' and '.join(map(str, keys))}" if keys else ""
        raise Misconfigured(
            f"{flag} must be a mapping with exactly one of the keys {', '.join(DRIVERS)}{given}"
        )
    (driver,) = keys
    try:
        return DRIVERS[driver].model_validate(content[driver], extra="forbid", by_name=False)
    except ValidationError as error:
        faults = "; ".join(_explain(driver, fault) for fault in error.errors())
        raise Misconfigured(f"in {flag}, {faults}") from None

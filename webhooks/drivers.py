"""Checks a slot's power drivers. No finding quotes a value, because it may be a token."""

import re
from collections.abc import Iterator

from pydantic import ValidationError

from autoscaler.api.claim import Direction
from autoscaler.api.meta import Json
from autoscaler.api.power import Driver, Http, Power, choices_for
from autoscaler.api.slot import UNCOVERED
from autoscaler.policy import power_drivers
from webhooks.findings import Finding, Path, at
from webhooks.powerpods import has_password

_POWER = ("spec", "power")
_PLACEHOLDER = re.compile(r"\$\{[^}]*\}")
_CREDENTIAL_HEADER = re.compile(r"authorization|passw|token|api-?key", re.IGNORECASE)


def _check_http(http: Http) -> Iterator[Finding]:
    """Yield a finding for each ${KEY} that has no Secret, and each password in plain text."""
    requests = {name: getattr(http, name) for name in ("startup", "shutdown", "cut", "state")}
    texts: dict[Path, str] = {("headers", key): value for key, value in http.headers.items()}
    for name, request in requests.items():
        if request:
            texts |= {(name, "url"): request.url, (name, "body"): request.body or ""}
            texts |= {(name, "headers", key): value for key, value in request.headers.items()}
    for where, text in texts.items():
        path = (*_POWER, "http", *where)
        if _PLACEHOLDER.search(text):
            if not http.secret_name:
                yield Finding(path, "it has a ${KEY}, and no Secret to fill it", "add secretName")
        elif has_password("", [text]) or _CREDENTIAL_HEADER.search(str(where[-1])):
            problem = "this looks like a password, which anyone who can read the slot sees"
            yield Finding(path, problem, "keep it in the Secret, and write ${KEY}", warning=True)


def check(slot: Json) -> Iterator[Finding]:
    """Yield a finding for each direction that nothing covers, and each setting with no effect."""
    try:
        power = Power.model_validate(at(slot, *_POWER) or {})
    except ValidationError:
        return  # the schema check reports what is wrong
    used = {power_drivers.cutter(power)}
    for direction in Direction:
        if at(slot, "spec", field := f"{direction}PodSpec") is not None:
            continue
        if able := power_drivers.able(power, direction):
            used.add(able[0])
        else:
            yield Finding(("spec", field), "this field is required", UNCOVERED[direction])

    given = power.dump()
    for driver in Driver:
        if driver in given and driver not in used:
            problem = "this driver is never used, as a pod spec or another driver takes precedence"
            yield Finding(
                (*_POWER, driver), problem, "remove it, or whatever replaces it", warning=True
            )
    if power.allow_power_cut and not power_drivers.cutter(power):
        remedy = f"add {choices_for('cut')}, or remove allowPowerCut"
        problem = "none of the slot's drivers can cut the power"
        yield Finding((*_POWER, "allowPowerCut"), problem, remedy, warning=True)
    if power.http:
        if power.http.cut and not power.allow_power_cut:
            path = (*_POWER, "http", "cut")
            yield Finding(path, "it is never used", "set allowPowerCut, or remove it", warning=True)
        yield from _check_http(power.http)

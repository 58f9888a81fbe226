"""Whether the scheduler could allocate these claims from these devices.

Like the scheduler we backtrack over the requests in order, and give up at a selector that
fails. Unlike it we try only one of the devices that no request can tell apart.
"""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, auto

from autoscaler.api.core import Taint
from autoscaler.api.devices import Device, DevicePool
from autoscaler.api.dra import Alternative, Constraint, DeviceClaim, Selector
from autoscaler.api.scalars import amount
from autoscaler.policy.cel import CelError
from autoscaler.waker.policy.dra import selectors

_MOST_PER_CLAIM = 32
"""Kubernetes' own limit."""
_MOST_IN_ALL = 200
"""Keeps the search within Python's stack."""

_Values = frozenset[tuple[bool, type, object]]


@dataclass(frozen=True)
class Stock:
    """What one machine has to give."""

    devices: Sequence[Device]
    pools: Sequence[DevicePool] = ()
    taken: Collection[tuple[str, str, str]] = ()
    """The devices that other claims hold."""


class Outcome(Enum):
    FITS = auto()
    LACKS = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    why: str = ""


TOO_HARD = Verdict(Outcome.UNKNOWN, "the search for its devices took too long: simplify the claim")


class _UnknownError(Exception):
    """The search cannot go on."""


@dataclass(frozen=True)
class _Option:
    """One way to meet a request. Devices go by their position in the stock."""

    name: str
    claim: int
    asked: Alternative
    selected: frozenset[int]
    usable: Sequence[int]
    """Those of the selected whose taints it tolerates."""
    errors: Mapping[int, str]
    rules: Sequence[tuple[int, Constraint]]

    @property
    def takes_all(self) -> bool:
        return self.asked.allocation_mode == "All"

    @property
    def count(self) -> int:
        return max(len(self.selected), 1) if self.takes_all else self.asked.count


def unsupported(claim: DeviceClaim, classes: Collection[str]) -> Iterator[str]:
    """What keeps a claim from being judged, on any machine."""
    for request in claim.requests:
        for asked in request.alternatives:
            if asked.device_class_name not in classes:
                yield f"request {request.name}: there is no DeviceClass {asked.device_class_name}"
            if asked.allocation_mode not in ("All", "ExactCount"):
                yield f"request {request.name}: the mode {asked.allocation_mode} is not supported"
            for field in asked.unknown:
                yield f"request {request.name}: the field {field} is not supported"
    for constraint in claim.constraints:
        for field in constraint.unknown:
            yield f"the constraint {field} is not supported"


def _tolerates(asked: Alternative, device: Device) -> bool:
    taints = (Taint(key=t.key, value=t.value, effect=t.effect) for t in device.taints or ())
    return all(
        any(toleration.tolerates(taint) for toleration in asked.tolerations)
        for taint in taints
        if taint.effect in ("NoSchedule", "NoExecute")
    )


def _values(device: Device, rule: Constraint) -> _Values:
    found = device.attribute(rule.match_attribute or rule.distinct_attribute)
    return frozenset((found.is_version, type(v), v) for v in found.values) if found else frozenset()


class _Search:
    def __init__(
        self,
        claims: Sequence[DeviceClaim],
        classes: Mapping[str, Sequence[Selector]],
        stock: Stock,
        seconds: float,
    ) -> None:
        selectors.load()
        # The thread's own time, so that a busy host does not change the verdict.
        self._deadline = time.thread_time() + seconds
        self._classes = classes
        self._devices = stock.devices
        self._subjects = list(map(selectors.Subject, stock.devices))
        self._taken = {n for n, device in enumerate(stock.devices) if device.id in stock.taken}
        self._left = {
            (pool.id, counters.name, name): amount(size)
            for pool in stock.pools
            for counters in pool.shared_counters or ()
            for name, size in counters.counters.items()
        }
        self._draws = [
            [
                ((device.pool_id, used.counter_set, name), amount(size))
                for used in device.consumes_counters or ()
                for name, size in used.counters.items()
            ]
            for device in stock.devices
        ]
        for device in self._taken:
            self._draw(device, 1)
        self._requests = [
            [self._option(number, claim, request.name, asked) for asked in request.alternatives]
            for number, claim in enumerate(claims)
            for request in claim.requests
        ]
        self._chosen: list[tuple[_Option, int]] = []
        self._kinds = self._tell_apart()
        self._deadline = time.thread_time() + seconds

    def _check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise _UnknownError(TOO_HARD.why)

    def _option(self, number: int, claim: DeviceClaim, request: str, asked: Alternative) -> _Option:
        name = f"{request}/{asked.name}" if asked.name else request
        tests = [
            *(
                (f"DeviceClass {asked.device_class_name}", s)
                for s in self._classes[asked.device_class_name]
            ),
            *((f"request {name}", selector) for selector in asked.selectors),
        ]
        selected, errors = [], {}
        for n, subject in enumerate(self._subjects):
            for owner, selector in tests:
                self._check_time()
                try:
                    if not subject.matches(selector.expression):
                        break
                except CelError as error:
                    errors[n] = f"a selector of {owner} fails on {self._devices[n].name}: {error}"
                    break
            else:
                selected.append(n)
        if errors and asked.allocation_mode == "All":
            raise _UnknownError(errors[min(errors)])
        usable = [n for n in selected if _tolerates(asked, self._devices[n])]
        rules = [
            (index, rule)
            for index, rule in enumerate(claim.constraints)
            if not rule.requests or request in rule.requests or name in rule.requests
        ]
        return _Option(name, number, asked, frozenset(selected), usable, errors, rules)

    def _tell_apart(self) -> list[int]:
        """A number for each device, which those share that are interchangeable."""
        options = [option for request in self._requests for option in request]
        rules = list({rule for option in options for _, rule in option.rules})
        kinds: dict[object, int] = {}
        return [
            kinds.setdefault(
                (
                    tuple((n in o.selected, n in o.usable, n in o.errors) for o in options),
                    tuple(_values(device, rule) for rule in rules),
                    tuple(self._draws[n]),
                    n in self._taken,
                ),
                len(kinds),
            )
            for n, device in enumerate(self._devices)
        ]

    def _draw(self, device: int, sign: int) -> None:
        for counter, size in self._draws[device]:
            self._left[counter] = self._left.get(counter, Decimal(0)) - sign * size

    def _busy(self, option: _Option) -> set[int]:
        if option.asked.admin_access:
            return {device for other, device in self._chosen if other.claim == option.claim}
        return self._taken | {device for _, device in self._chosen}

    def _has_room(self, device: int) -> bool:
        return all(size <= self._left.get(counter, 0) for counter, size in self._draws[device])

    def _agrees(self, option: _Option, device: int) -> bool:
        for entry in option.rules:
            rule = entry[1]
            mine = _values(self._devices[device], rule)
            others = [
                _values(self._devices[chosen], rule)
                for other, chosen in self._chosen
                if other.claim == option.claim and entry in other.rules
            ]
            if not mine.intersection(*others if rule.match_attribute else ()):
                return False
            if rule.distinct_attribute and not all(map(mine.isdisjoint, others)):
                return False
        return True

    def _meet(self, request: int) -> bool:
        if request == len(self._requests):
            return True
        for option in self._requests[request]:
            held = sum(other.claim == option.claim for other, _ in self._chosen)
            if held + option.count > _MOST_PER_CLAIM:
                continue
            busy = self._busy(option)
            # The scheduler may come upon this device before one that fits, and then stops.
            if failing := option.errors.keys() - busy:
                raise _UnknownError(option.errors[min(failing)])
            free = [device for device in option.usable if device not in busy]
            if self._pick(request, option, free, option.count):
                return True
        return False

    def _pick(self, request: int, option: _Option, free: Sequence[int], count: int) -> bool:
        if count == 0:
            return self._meet(request + 1)
        if len(self._chosen) + request > _MOST_IN_ALL:
            raise _UnknownError("it asks for more devices than can be searched")
        tried = set()
        for at, device in enumerate(free[: max(len(free) - count + 1, 0)]):
            self._check_time()
            kind = (self._kinds[device], *(o.claim for o, d in self._chosen if d == device))
            if kind in tried or not self._has_room(device):
                continue
            tried.add(kind)
            if not self._agrees(option, device):
                if option.takes_all:
                    raise _UnknownError(
                        f"request {option.name} takes all devices, and they break a constraint"
                    )
                continue
            self._chosen.append((option, device))
            self._draw(device, 1)
            if self._pick(request, option, free[at + 1 :], count - 1):
                return True
            self._draw(device, -1)
            self._chosen.pop()
        return False

    def _too_few(self, option: _Option) -> str | None:
        if option.count > _MOST_PER_CLAIM:
            return f"a claim may hold at most {_MOST_PER_CLAIM} devices"
        busy = self._busy(option)
        free = [device for device in option.usable if device not in busy]
        if len(free) >= option.count or option.errors:
            return None
        reasons = Counter(
            "in use" if device in busy else "tainted" for device in option.selected - set(free)
        )
        but = " and ".join(f"{count} {reason}" for reason, count in sorted(reasons.items()))
        needs = "every device that matches" if option.takes_all else option.count
        has = f"{len(option.selected)}, with {but}" if but else len(option.selected) or "none"
        return f"request {option.name} needs {needs}, and it has {has}"

    def verdict(self) -> Verdict:
        for request in self._requests:
            if all(reasons := list(map(self._too_few, request))):
                return Verdict(Outcome.LACKS, "; ".join(filter(None, reasons)))
        if self._meet(0):
            return Verdict(Outcome.FITS)
        options = [option for request in self._requests for option in request]
        rules = {rule for option in options for _, rule in option.rules}
        limits = sorted(
            f"one {r.match_attribute}" if r.match_attribute else f"distinct {r.distinct_attribute}"
            for r in rules
        )
        if any(self._draws[device] for option in options for device in option.usable):
            limits.append("the counters that they share")
        given = f", given {' and '.join(limits)}" if limits else ""
        return Verdict(Outcome.LACKS, f"no set of its devices meets all requests at once{given}")


def allocate(
    claims: Sequence[DeviceClaim],
    classes: Mapping[str, Sequence[Selector]],
    stock: Stock,
    seconds: float = 0.5,
) -> Verdict:
    """The selectors get `seconds` of processor time, and so does the search."""
    try:
        for claim in claims:
            for problem in unsupported(claim, classes):
                raise _UnknownError(problem)
        return _Search(claims, classes, stock, seconds).verdict()
    except _UnknownError as error:
        return Verdict(Outcome.UNKNOWN, str(error))

"""Decides what the answers of a BMC, a plug, a meter or an SSH port show about a machine.

Nothing here does I/O. A wrong "off" can cost a running machine its power, so whatever is in doubt
shows nothing.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from autoscaler.api.meta import Model
from autoscaler.api.power import Http, Reading, Source, driver_of
from autoscaler.power import State

# A comma before three digits may separate thousands, so it is not taken for a decimal comma.
_POWER = re.compile(r"([-+]?(?:\d+,\d\d?|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?))\s*(\w*)")
_UNITS = {"kW": 1000, "mW": 0.001} | dict.fromkeys(("", "W", "w", "watts", "Watts", "Watt"), 1)
_LONGEST_VALUE = 40
# Firmware sends 0xFFFF, or more, for "no reading".
_MOST_WATTS = 0xFFFF - 1


@dataclass(frozen=True)
class Observation:
    """What one driver showed at one time. With no arguments, it is nothing at all."""

    reported: State | None = None
    """The state as the hardware reports it. For a plug, that is the state of its relay."""
    state: State | None = None
    """The state of the machine, or None if nothing shows it."""
    source: Source | None = None
    watts: float | None = None

    @property
    def is_on(self) -> bool:
        """Whether this shows a machine that is on, starting or stopping."""
        return self.state not in (None, State.OFF)

    @property
    def is_off(self) -> bool:
        """Whether this shows a machine that is off."""
        return self.state is State.OFF

    @property
    def reading(self) -> Reading | None:
        """The observation as a report holds it, or None if it shows nothing."""
        if self.state is None or self.source is None:
            return None
        watts = None if self.watts is None else round(self.watts, 2)
        return Reading(is_on=self.is_on, source=self.source, watts=watts)


def parse_watts(value: object) -> float | None:
    """Return the watts in a number, or in text such as "12.5 W". Return None for anything else.

    A negative value is no reading either: a clamp that is fitted backwards gives one at full load.
    """
    text = str(value).strip()
    match = _POWER.fullmatch(text) if len(text) <= _LONGEST_VALUE else None
    if match is None or (factor := _UNITS.get(match[2])) is None:
        return None
    watts = float(match[1].replace(",", ".")) * factor
    return abs(watts) if 0 <= watts <= _MOST_WATTS else None


def is_plug(settings: Model | None) -> bool:
    """Return whether these are the settings of a plug, whose state is only that of a relay."""
    return isinstance(settings, Http) and settings.is_plug


def observe(settings: Model | None, reported: State | None, watts: float | None) -> Observation:
    """Return what a driver's reported state, and the watts of its `http.meter`, amount to."""
    # A relay that is off outranks the meter, which may still show its last value.
    no_supply = is_plug(settings) and reported is State.OFF
    if isinstance(settings, Http) and settings.meter and watts is not None and not no_supply:
        state = State.OFF if watts < settings.meter.off_below_watts else State.ON
        return Observation(reported, state, Source.METER, watts)
    if reported is None or (is_plug(settings) and not no_supply):
        return Observation(reported)
    name = str(driver_of(settings)) if settings else None
    return Observation(reported, reported, next((s for s in Source if s == name), None))


def may_be_a_dip(observation: Observation) -> bool:
    """Return whether this is an "off" that counts only if it lasts, as a meter's does."""
    return observation.is_off and observation.source is Source.METER


def weigh(observations: Iterable[Observation]) -> Observation:
    """Return the observation that decides among several drivers'.

    Any "on" wins over "off". Among equals, one with watts wins, an SSH port loses, and then the
    first wins.
    """
    return max(
        observations,
        key=lambda o: (o.is_on, o.is_off, o.watts is not None, o.source is not Source.SSH),
        default=Observation(),
    )

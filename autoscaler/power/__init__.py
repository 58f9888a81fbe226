"""Power drivers. The operator never imports them: they are for power pods."""

from enum import Enum, auto
from typing import Protocol

from autoscaler.api.meta import Model
from autoscaler.api.power import ABILITIES, Action, Outcome, driver_of, path_for


class PowerError(Exception):
    """The hardware could not be asked, or said no.

    The message is built from the settings and our own words, so it cannot hold a password.
    """

    def __init__(self, message: str, outcome: Outcome = Outcome.REFUSED) -> None:
        super().__init__(message)
        self.outcome = outcome


class Misconfigured(PowerError):
    def __init__(self, message: str) -> None:
        super().__init__(message, Outcome.MISCONFIGURED)


class Unreached(PowerError):
    """Nothing was changed, so it is safe to try again."""

    def __init__(self, message: str) -> None:
        super().__init__(message, Outcome.UNREACHABLE)


class Unanswered(PowerError):
    """It may have got through. It is never repeated, as it may press a button."""

    def __init__(self, message: str) -> None:
        super().__init__(message, Outcome.UNREACHABLE)


class State(Enum):
    ON = auto()
    OFF = auto()
    STARTING = auto()
    STOPPING = auto()


class Verb(Enum):
    START = "switch the machine on"
    SHUT_DOWN = "shut the machine down"
    CUT = "cut the power"


ACTIONS: dict[Verb, Action] = {Verb.START: "startup", Verb.SHUT_DOWN: "shutdown", Verb.CUT: "cut"}
"""The ability that each command needs."""


def require_ability(settings: Model, verb: Verb) -> None:
    """Raise Misconfigured unless `ABILITIES` says that a driver with these settings can do this."""
    driver, action = driver_of(settings), ACTIONS[verb]
    if ABILITIES[driver].has(action, settings):
        return
    if path := path_for(driver, action):
        raise Misconfigured(f"there is no request to {verb.value}: set {path}")
    raise Misconfigured(f"{driver} cannot {verb.value}: use another driver for that")


class PowerDriver(Protocol):
    """What each driver is. It connects when it is first used."""

    def check(self, verb: Verb) -> None:
        """Raise Misconfigured unless the settings provide for this."""

    def state(self) -> State | None:
        """None if this hardware does not tell."""

    def send(self, verb: Verb) -> None: ...

    def close(self) -> None: ...


class Driver(Protocol):
    """An open connection to a BMC, as `ipmi.connect` gives it."""

    def is_on(self) -> bool: ...

    def switch_on(self) -> None: ...

    def shut_down(self) -> None:
        """Ask the operating system to stop, as a short press of the button does."""


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

"""Runs one action in a power pod, and turns whatever happens into a report."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from autoscaler.api.power import ABILITIES, Outcome, Report, driver_of
from autoscaler.api.scalars import parse_duration
from autoscaler.power import Misconfigured, PowerDriver, PowerError, actions, settings
from autoscaler.power.retry import Stopped, stoppable
from autoscaler.power.secret import Secret

WORKED = (Outcome.SWITCHED_ON, Outcome.ALREADY_ON, Outcome.SENT, Outcome.OFF, Outcome.STILL_ON)
# The kubelet keeps only the start of a termination message, and half a JSON text is of no use.
_MOST_BYTES = 990


def load_driver(spec: settings.Settings, credentials: Path | None) -> PowerDriver:
    """Return the driver for these settings. Only that driver's libraries are imported."""
    abilities = ABILITIES[driver_of(spec)]
    try:
        create: Callable[..., PowerDriver] = resolve_name(str(abilities.implementation))
    except ModuleNotFoundError as error:
        extra = abilities.extra
        raise Misconfigured(
            f"this driver needs the module {error.name}: install the package with its "
            f"`{extra}` extra, such as `pip install '.[{extra}]'` in a checkout"
        ) from None
    if abilities.takes_secret:
        return create(spec, Secret(spec.dump().get("secretName"), credentials))
    return create(spec)


def _run_action(
    action: str, spec: str, credentials: Path | None, wait: str | None, force: bool
) -> Report:
    if force and action != "off":
        raise Misconfigured("--force cuts the power: use it only with off")
    try:
        seconds = parse_duration(wait or "0").total_seconds()
    except ValueError as error:
        raise Misconfigured(f"--wait: {error}") from None
    driver = load_driver(settings.parse(spec), credentials)
    try:
        if action == "off":
            return actions.off(driver, seconds, force)
        return actions.on(driver) if action == "on" else actions.status(driver)
    finally:
        # The outcome is known by now, so a signal must not replace it.
        with suppress(Stopped):
            driver.close()


def _bounded_report(outcome: Outcome, message: str) -> Report:
    """Return a report whose message is one line, cut so that it fits a termination message."""
    line = " ".join(message.encode(errors="replace").decode().split())[:_MOST_BYTES]
    report = Report(outcome=outcome, message=line)
    while len(report.model_dump_json().encode()) > _MOST_BYTES:
        report = report.but(message=report.message[:-4] + "...")
    return report


def run(action: str, spec: str, credentials: Path | None, wait: str | None, force: bool) -> Report:
    """Run "on", "off" or "status" with the driver in `spec`, and report any failure too."""
    try:
        with stoppable():
            return _run_action(action, spec, credentials, wait, force)
    except PowerError as error:
        return _bounded_report(error.outcome, str(error))
    except Stopped:
        return _bounded_report(
            Outcome.UNREACHABLE,
            "the driver was stopped before the hardware answered: check that it can be reached",
        )
    except Exception as error:
        # Firmware can trip up any library, whose message may then quote a credential.
        return _bounded_report(
            Outcome.REFUSED,
            f"the driver met something that it cannot handle ({type(error).__name__}): "
            "check that the settings name the right device, or use another driver",
        )

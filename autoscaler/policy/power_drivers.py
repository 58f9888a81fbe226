"""Chooses which of a slot's drivers works in each direction, and builds the driver's pod."""

import json
from contextlib import suppress
from datetime import timedelta

from pydantic import ValidationError

from autoscaler.api import keys
from autoscaler.api.claim import Direction, PowerRun
from autoscaler.api.config import Config
from autoscaler.api.power import ABILITIES, Action, Driver, Outcome, Power, Report
from autoscaler.api.powerpod import PowerPodSpec
from autoscaler.api.scalars import format_duration
from autoscaler.api.slot import SlotSpec

_CREDENTIALS = "/credentials"
_REPEAT_AFTER = timedelta(seconds=30)
_RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 65532,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def own_pod(spec: SlotSpec, direction: str) -> PowerPodSpec | None:
    """Return the slot's startupPodSpec or shutdownPodSpec, or None if it has none."""
    return spec.startup_pod_spec if direction == Direction.STARTUP else spec.shutdown_pod_spec


def _able_to(power: Power, action: Action) -> list[Driver]:
    return [
        driver
        for driver, abilities in ABILITIES.items()
        if (settings := power.settings_of(driver)) and abilities.has(action, settings)
    ]


def able(power: Power, direction: Direction) -> list[Driver]:
    """Return the slot's drivers that can work in this direction, the preferred one first."""
    return _able_to(power, direction.value)


def chosen(spec: SlotSpec, direction: Direction) -> Driver | None:
    """Return the driver that works in this direction, or None if the slot's own pod does.

    If nothing can, the answer is the manual driver, which asks a person.
    """
    if own_pod(spec, direction):
        return None
    return next(iter(able(spec.power or Power(), direction)), Driver.MANUAL)


def cutter(power: Power | None) -> Driver | None:
    """Return the driver that cuts the power, or None if there is none or the slot forbids it."""
    if power is None or not power.allow_power_cut:
        return None
    return next(iter(_able_to(power, "cut")), None)


def is_plug(spec: SlotSpec) -> bool:
    """Return whether the machine is behind a plug, which switches on and cuts but cannot shut down.

    Such a machine boots when its power returns, so the power must be cut after every shutdown.
    """
    if spec.power is None or (driver := cutter(spec.power)) is None:
        return False
    only_cuts = driver not in able(spec.power, Direction.SHUTDOWN)
    return only_cuts and chosen(spec, Direction.STARTUP) is driver


def needs_os(run: PowerRun) -> bool:
    """Return whether this run's driver can reach only a machine whose operating system is up."""
    return run.driver is not None and ABILITIES[run.driver].needs_running_os


def repeat_after(spec: SlotSpec, run: PowerRun) -> timedelta | None:
    """Return how long after this run the startup is sent again.

    Return None if a repeat could do harm, or could not help.
    """
    power = spec.power
    if power is None or run.driver is None:
        return None
    if not ABILITIES[run.driver].has("repeatable", power.settings_of(run.driver)):
        return None
    if run.exit_code and (run.report is None or run.report.outcome is not Outcome.UNREACHABLE):
        return None  # a BMC locks the account after repeated wrong passwords
    return (power.repeat_after or _REPEAT_AFTER) * (1 << min(run.attempt - 1, 2))


def pod_spec(
    power: Power, run: PowerRun, direction: Direction, wait: timedelta, config: Config
) -> PowerPodSpec:
    """Return the pod that runs this run's driver.

    `wait` is how long a shutdown waits for the hardware to report that the machine is off.
    """
    settings = power.dump()[run.driver or ""]
    arguments = ["on"]
    if direction is Direction.SHUTDOWN:
        arguments = ["off", f"--wait={format_duration(wait)}", *(["--force"] if run.cut else [])]
    volumes = []
    if secret := settings.get("secretName"):
        arguments.append(f"--credentials={_CREDENTIALS}")
        # Optional, so that the driver reports a missing Secret. If it were required, the pod
        # would stay pending, and say why only in its own Events.
        source = {"secretName": secret, "optional": True}
        volumes.append({"name": "credentials", "mountPath": _CREDENTIALS, "secret": source})
    # The kubelet expands $(NAME) and $$ in arguments.
    text = json.dumps({run.driver: settings}).replace("$", "$$")
    return PowerPodSpec.model_validate(
        {
            "image": config.image.reference,
            "imagePullPolicy": config.image.pull_policy,
            "imagePullSecrets": config.image_pull_secrets or None,
            "command": [keys.APP],
            "args": ["power", *arguments, "--report=/dev/termination-log", f"--spec={text}"],
            "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
            "securityContext": _RESTRICTED,
            "hostNetwork": (run.driver and ABILITIES[run.driver].host_network) or None,
            "nodeSelector": power.node_selector,
            "tolerations": power.tolerations,
            "volumes": volumes,
        }
    )


def read_report(termination_message: str) -> Report | None:
    """Return the report in a driver pod's termination message, or None if it holds none."""
    with suppress(ValidationError):
        return Report.model_validate_json(termination_message)
    return None

"""Which of a slot's drivers works in each direction, and the pod that it becomes."""

import json
from contextlib import suppress
from datetime import timedelta

from pydantic import ValidationError

from autoscaler.api import keys
from autoscaler.api.claim import Direction, PowerRun
from autoscaler.api.config import Config
from autoscaler.api.power import Driver, Outcome, Power, Report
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
    return spec.startup_pod_spec if direction == Direction.STARTUP else spec.shutdown_pod_spec


def able(power: Power, direction: Direction) -> list[Driver]:
    """Those of the drivers that can work in this direction, the preferred one first."""
    starting, http = direction is Direction.STARTUP, power.http
    offers = {
        Driver.WAKE_ON_LAN: starting and power.wake_on_lan,
        Driver.SSH: not starting and power.ssh,
        Driver.IPMI: power.ipmi,
        Driver.REDFISH: power.redfish,
        Driver.HTTP: http and (http.startup if starting else http.shutdown),
        Driver.MANUAL: power.manual,
    }
    return [driver for driver, offered in offers.items() if offered]


def chosen(spec: SlotSpec, direction: Direction) -> Driver | None:
    """None stands for the slot's own pod. Should nothing else be able to, a person is asked."""
    if own_pod(spec, direction):
        return None
    return next(iter(able(spec.power or Power(), direction)), Driver.MANUAL)


def cutter(power: Power | None) -> Driver | None:
    """The driver that can cut the power, if the slot allows that."""
    if power is None or not power.allow_power_cut:
        return None
    offers = {
        Driver.IPMI: power.ipmi,
        Driver.REDFISH: power.redfish,
        Driver.HTTP: power.http and power.http.cut,
    }
    return next((driver for driver, offered in offers.items() if offered), None)


def is_plug(spec: SlotSpec) -> bool:
    """Whether the machine boots when its power returns, which must therefore go first."""
    http = spec.power.http if spec.power else None
    only_cuts = http is not None and http.shutdown is None and cutter(spec.power) is Driver.HTTP
    return only_cuts and chosen(spec, Direction.STARTUP) is Driver.HTTP


def repeat_after(spec: SlotSpec, run: PowerRun) -> timedelta | None:
    """When a startup is sent again, if that can do no harm and may yet help."""
    power = spec.power
    if power is None or run.driver in (None, Driver.MANUAL):
        return None
    # With no state to read first, the request may be the press of a button.
    if run.driver is Driver.HTTP and not (power.http and power.http.state):
        return None
    if run.exit_code and (run.report is None or run.report.outcome is not Outcome.UNREACHABLE):
        return None  # a BMC locks out whoever insists on a wrong password
    return (power.repeat_after or _REPEAT_AFTER) * (1 << min(run.attempt - 1, 2))


def pod_spec(
    power: Power, run: PowerRun, direction: Direction, wait: timedelta, config: Config
) -> PowerPodSpec:
    """`wait` is how long a shutdown looks for the hardware to say off."""
    settings = power.dump()[run.driver or ""]
    arguments = ["on"]
    if direction is Direction.SHUTDOWN:
        arguments = ["off", f"--wait={format_duration(wait)}", *(["--force"] if run.cut else [])]
    volumes = []
    if secret := settings.get("secretName"):
        arguments.append(f"--credentials={_CREDENTIALS}")
        # For want of a required Secret the pod would wait, and say why only in its own Events.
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
            "hostNetwork": run.driver is Driver.WAKE_ON_LAN or None,
            "nodeSelector": power.node_selector,
            "tolerations": power.tolerations,
            "volumes": volumes,
        }
    )


def read_report(termination_message: str) -> Report | None:
    with suppress(ValidationError):
        return Report.model_validate_json(termination_message)
    return None

"""Which driver runs, when it runs again, and when the power is cut."""

import itertools
import json
from datetime import timedelta

import pytest

from autoscaler.api.claim import Direction, PowerRun, RunState
from autoscaler.api.config import Config
from autoscaler.api.group import GroupSpec
from autoscaler.api.power import Driver, Outcome
from autoscaler.policy import power_drivers
from autoscaler.policy.power_off import (
    NotBefore,
    Verdict,
    calls_for_cut,
    describe_success,
    evaluate_shutdown,
)
from tests import builders
from tests.builders import NOW, after
from webhooks import rules

URL = {"url": "http://plug.example/"}
IPMI = {"ipmi": {"host": "bmc", "secretName": "bmc"}}
WOL = {"wakeOnLan": {"mac": "02:00:5e:10:00:01"}}
SSH = {"ssh": {"host": "w1", "secretName": "key", "hostKey": "ssh-ed25519 A"}}
PLUG = {"http": {"startup": URL, "cut": URL}}
CUT = {"allowPowerCut": True}


def spec(power, **pods):
    return builders.slot(
        power=power, **{"startupPodSpec": None, "shutdownPodSpec": None} | pods
    ).spec


def run(driver="ipmi", outcome=None, code=0, attempt=1, **more):
    report = outcome and {"outcome": outcome, "message": ""}
    state = "Failed" if code else "Succeeded"
    fields = {"driver": driver, "report": report, "exitCode": code, "attempt": attempt}
    return PowerRun.model_validate({"job": "j", "state": state, **fields, **more})


@pytest.mark.parametrize(
    ("slot_spec", "up", "down"),
    [
        (spec(IPMI), "ipmi", "ipmi"),
        (spec(WOL | SSH), "wakeOnLan", "ssh"),
        (spec(IPMI | SSH), "ipmi", "ssh"),
        (spec(IPMI, shutdownPodSpec={"image": "mine"}), "ipmi", None),
        (spec(PLUG | SSH), "http", "ssh"),
        (spec(WOL | {"manual": {}}), "wakeOnLan", "manual"),
    ],
)
def test_each_direction_has_its_own_driver(slot_spec, up, down):
    assert [power_drivers.chosen(slot_spec, direction) for direction in Direction] == [up, down]


@pytest.mark.parametrize(
    ("power", "ended", "seconds"),
    [
        (WOL, run("wakeOnLan", "Sent"), 30),
        (WOL, run("wakeOnLan", "Sent", attempt=2), 60),
        (WOL, run("wakeOnLan", "Sent", attempt=50), 120),
        (IPMI, run("ipmi", "Unreachable", code=1), 30),
        (IPMI, run("ipmi", "BadCredentials", code=1), None),
        (IPMI, run("ipmi", code=137), None),
        (IPMI, run(None), None),
        (PLUG, run("http", "Sent"), None),
    ],
)
def test_only_a_harmless_startup_is_repeated(power, ended, seconds):
    assert power_drivers.repeat_after(spec(power), ended) == (
        seconds and timedelta(seconds=seconds)
    )


def test_the_settings_reach_the_driver_through_the_kubelets_expansion():
    power = spec({"ssh": SSH["ssh"] | {"command": "echo $(HOME) $$"}}).power
    pod = power_drivers.pod_spec(
        power, run("ssh"), Direction.SHUTDOWN, timedelta(minutes=3), Config()
    )
    assert "--force" not in pod.args
    sent = json.loads(pod.args[-1].removeprefix("--spec=").replace("$$", "$"))
    assert sent["ssh"]["command"] == "echo $(HOME) $$"


@pytest.mark.parametrize(
    ("ended", "silent", "seconds", "expected"),
    [
        (run(outcome="Off"), True, 0, Verdict.OFF),
        (run(outcome="Off", cut=True), True, 0, NotBefore(after(60))),
        (run(outcome="Off"), False, 10, NotBefore(after(120))),
        # The BMC is another machine's.
        (run(outcome="Off"), False, 120, Verdict.REFUSED),
        (run(outcome="StillOn"), False, 0, Verdict.RETRY),
        (run(outcome="StillOn", attempt=3), False, 0, Verdict.REFUSED),
        (run(outcome="StillOn", attempt=3), True, 600, Verdict.UNCONFIRMED),
        (run(outcome="StillOn", bootId="earlier"), False, 0, Verdict.BOOTED_AGAIN),
    ],
)
def test_the_hardware_and_the_kubelet_must_agree(ended, silent, seconds, expected):
    settings = GroupSpec(shutdown_timeout="5s")
    assert (
        evaluate_shutdown(ended, NOW, NOW if silent else None, "now", settings, after(seconds))
        == expected
    )


def test_no_cut_without_permission_after_a_veto_or_twice():
    powers = [IPMI, IPMI | CUT, IPMI | SSH | CUT, PLUG | SSH, PLUG | SSH | CUT, WOL | SSH | CUT]
    cuts = 0
    kinds = itertools.product([None, *Driver], [None, *Outcome], RunState, (True, None))
    runs = [run(driver, outcome, state=state, cut=cut) for driver, outcome, state, cut in kinds]
    for slot_spec, ended, verdict, came_up in itertools.product(
        map(spec, powers), runs, Verdict, (True, False)
    ):
        if calls_for_cut(slot_spec, ended, verdict, came_up):
            cuts += 1
            assert (slot_spec.power.allow_power_cut, slot_spec.power.wake_on_lan, ended.cut) == (
                True,
                None,
                None,
            )
            nobody_there = (ended.driver, ended.outcome, came_up) == ("ssh", "Unreachable", False)
            assert ended.state is RunState.SUCCEEDED or nobody_there
    assert cuts


@pytest.mark.parametrize(
    ("power", "path", "warning"),
    [
        (WOL, "spec.shutdownPodSpec", False),
        (SSH, "spec.startupPodSpec", False),
        (IPMI | WOL | SSH, "spec.power.ipmi", True),
        (WOL | SSH | CUT, "spec.power.allowPowerCut", True),
        (PLUG | SSH, "spec.power.http.cut", True),
        (
            SSH | {"http": {"startup": {"url": "http://a/${t}"}}},
            "spec.power.http.startup.url",
            False,
        ),
        (
            SSH | {"http": {"startup": URL, "headers": {"Authorization": "Bearer s3cret"}}},
            "spec.power.http.headers.Authorization",
            True,
        ),
    ],
)
def test_admission_names_what_is_missing_or_idle(power, path, warning):
    manifest = builders.slot().but(spec=spec(power)).manifest()
    (finding,) = rules.alone(manifest)
    assert (".".join(finding.path), finding.warning) == (path, warning)
    assert "s3cret" not in repr(finding)


@pytest.mark.parametrize(
    ("driver", "report", "message"),
    [
        (
            "ipmi",
            {"outcome": "Off", "message": "the machine is off"},
            "the ipmi driver of Job j says: the machine is off",
        ),
        (
            "ssh",
            {"outcome": "Sent", "message": "it was sent"},
            "the ssh driver of Job j says: it was sent; "
            "the kubelet is silent, so the machine counts as off",
        ),
        (None, None, "the shutdown pod of Job j exited 0, and the machine is off"),
    ],
)
def test_a_shutdown_that_worked_says_once_that_the_machine_is_off(driver, report, message):
    assert describe_success(run(driver, report=report)) == message

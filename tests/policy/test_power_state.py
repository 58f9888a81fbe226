"""What `status.power` says, from what it said before and from what has happened since."""

import pytest

from autoscaler.policy import node_marks, power_state
from tests import builders
from tests.builders import NOW, after, claim
from tests.policy.power_cases import read, run

SILENT = builders.node("Unknown")
ON, ASLEEP = {"state": "on", "source": "kubelet"}, {"state": "off", "source": "release"}


def known(status, *claims, node=SILENT):
    view = builders.view(builders.slot(status=status), *claims, node=node)
    return power_state.power_status(view, after(60))


def ended(reason, **status):
    return claim(phase="completed", reason=reason, returnedAt=NOW, **status)


@pytest.mark.parametrize(
    ("before", "claims", "expected"),
    [
        (None, [], ("unknown", None)),
        (ASLEEP, [], ("off", "release")),
        (ON, [claim(returnedAt=NOW)], ("unknown", "silence")),
        (ON, [claim(returnedAt=NOW, look=read(False, "meter"))], ("off", "meter")),
        (ON, [claim(returnedAt=NOW, look=read(True, "ssh"))], ("on", "ssh")),
        (ON, [claim(returnedAt=NOW, look=read(False, outdated=True))], ("unknown", "silence")),
        (ON, [claim(returnedAt=NOW, look=read(False, bootId="earlier"))], ("unknown", "silence")),
        (ON, [ended("PoweredOff", shutdown=run(None))], ("off", "release")),
        (ON, [ended("PoweredOff", shutdown=read(False))], ("off", "ipmi")),
        (ON, [ended("ShutDownByHand")], ("unknown", "announcement")),
        # An order found the machine presumed asleep, and no command ran.
        (None, [claim(phase="completed", reason="PoweredOff")], ("unknown", None)),
        (ASLEEP, [claim(phase="booting", startup=run(state="Waiting"))], ("off", "release")),
        (ASLEEP, [claim(phase="booting", startup=run(None))], ("unknown", None)),
        (ASLEEP, [claim(phase="booting", startup=read(True))], ("on", "ipmi")),
    ],
)
def test_what_is_known_of_a_silent_machine(before, claims, expected):
    power = known({"power": before}, *claims)
    assert (power.state, power.source) == expected
    assert power.read_off is (expected in (("off", "meter"), ("off", "ipmi")))


def test_a_kubelet_that_reports_outweighs_every_reading():
    power = known({"power": ASLEEP}, claim(look=read(False)), node=builders.node())
    assert (power.state, power.source) == ("on", "kubelet")


def test_a_boot_that_nobody_saw_ends_the_knowledge_that_a_sleeper_is_off():
    parked = node_marks.park(SILENT, False, True, NOW)
    booted = builders.node("Unknown", annotations=parked.annotations, boot="two")
    assert known({"power": ASLEEP}, node=parked).state == "off"
    assert known({"power": ASLEEP}, node=booted).state == "unknown"


@pytest.mark.parametrize(
    ("last", "state"),
    [
        ({"reason": "PoweredOff", "releasedAt": NOW}, "off"),
        ({"reason": "PoweredOff"}, "unknown"),
        ({"reason": "MachineGone", "releasedAt": NOW}, "unknown"),
        ({"reason": "BootTimeout"}, "unknown"),
    ],
)
def test_a_status_of_the_first_release_is_judged_by_its_last_claim(last, state):
    assert known({"lastClaim": {"name": "w1-1", "phase": "completed", **last}}).state == state


def test_the_time_changes_only_with_the_state_and_the_watts_come_with_the_reading():
    before = {"power": ON | {"since": NOW}}
    still_on = known(before, claim(returnedAt=NOW, look=read(True, "meter", 320)))
    off = known(before, claim(returnedAt=NOW, look=read(False, "meter", 0.6)))
    assert (still_on.since, still_on.watts, off.since, off.watts) == (NOW, 320, after(60), 0.6)

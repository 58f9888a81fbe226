"""Whether the power is cut after a shutdown, when, and whether the cut checks first."""

import pytest

from autoscaler.policy import power_off
from autoscaler.policy.power_off import Verdict
from tests.builders import NOW, after
from tests.policy.power_cases import CUT, IPMI, METERED_PLUG, READ_PLUG, SSH, WOL, run, spec

BARE, METERED, BMC = READ_PLUG | SSH | CUT, METERED_PLUG | SSH | CUT, IPMI | SSH | CUT
SENT, FAILED = run("ssh", "Sent"), run("ssh", "Refused", code=1)
NO_SSH = run("ssh", "Unreachable", code=1)


@pytest.mark.parametrize(
    ("power", "ended", "verdict", "announced", "cut"),
    [
        (BARE, SENT, Verdict.OFF, False, True),
        (BARE, SENT, Verdict.BOOTED_AGAIN, False, False),
        (BMC, SENT, Verdict.OFF, False, False),
        (WOL | BARE, SENT, Verdict.OFF, False, False),
        # A pod that failed may be a veto, so something else must show the stop.
        (BARE, FAILED, Verdict.OFF, False, False),
        (BARE, FAILED, Verdict.OFF, True, True),
        (METERED, FAILED, Verdict.OFF, False, True),
        (METERED, FAILED, Verdict.REFUSED, True, False),
        (BMC, FAILED, Verdict.REFUSED, False, False),
        # The machine ignores its shutdown.
        (BMC, SENT, Verdict.RETRY, False, False),
        (BMC, SENT, Verdict.REFUSED, False, True),
        # The run was itself a cut.
        (BARE, run("http", "Unreachable", 1, cut=True), Verdict.UNCONFIRMED, False, True),
        (BARE, run("http", "Unreachable", 1, 6, cut=True), Verdict.UNCONFIRMED, False, False),
        (BARE, run("http", "BadCredentials", 1, cut=True), Verdict.UNCONFIRMED, False, False),
        (METERED, run("http", "StillOn", cut=True), Verdict.UNCONFIRMED, False, False),
    ],
)
def test_which_runs_are_followed_by_a_cut(power, ended, verdict, announced, cut):
    assert power_off.calls_for_cut(spec(power), ended, verdict, True, announced) is cut


@pytest.mark.parametrize(
    ("power", "ended", "silent_since", "came_up", "announced", "seconds"),
    [
        (BARE, SENT, after(50), True, False, 350),
        (BARE | {"cutDelay": "10m"}, SENT, after(50), True, False, 650),
        (BARE, SENT, after(-900), False, False, 300),
        (BMC, SENT, after(50), True, False, 350),
        (BMC, SENT, None, True, True, 300),
        (BMC, SENT, None, True, False, 0),
        (METERED, SENT, after(50), True, False, 0),
        (BARE, NO_SSH, after(-900), False, False, 0),
        (BARE, run("http", "Unreachable", 1, cut=True, silentBefore=True), NOW, True, False, 60),
    ],
)
def test_a_cut_waits_for_a_shutdown_that_may_be_under_way(
    power, ended, silent_since, came_up, announced, seconds
):
    moment = power_off.cut_not_before(spec(power), ended, NOW, silent_since, came_up, announced)
    assert moment == after(seconds)


@pytest.mark.parametrize(
    ("power", "ended", "silent", "came_up", "checks"),
    [
        (METERED, SENT, True, True, True),
        (BARE, SENT, True, True, True),
        (METERED, SENT, False, True, False),
        (METERED, NO_SSH, True, False, False),
        (BMC, SENT, True, True, False),
        (METERED, run("http", cut=True, silentBefore=True, ifStopped=True), True, True, True),
    ],
)
def test_a_plug_checks_that_its_machine_has_stopped(power, ended, silent, came_up, checks):
    assert power_off.cuts_if_stopped(spec(power), ended, silent, came_up) is checks

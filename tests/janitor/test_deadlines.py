"""Every wait of an operation ends, and no stored time ends one early."""

from autoscaler.api.claim import Claim
from autoscaler.api.janitor import GPUReset, RebootNode
from autoscaler.lab.kubelet import Hardware
from tests.janitor.test_reboot_terminate import protected_pod


async def test_the_wait_for_a_busy_slot_ends(lab, janitor_harness):
    await lab.add("w1", hardware=Hardware(boots=False))
    janitor_harness.configure(timeout="2s")
    await lab.start()
    await lab.wake("w1")
    await lab.says("w1", "WaitingForKubelet")
    for kind in (RebootNode, GPUReset):
        reason, message = await janitor_harness.run(kind, "r")
        assert (reason, "within 2s: waiting for claim wake-w1" in message) == ("Timeout", True)


async def test_a_start_time_from_a_slow_clock_does_not_end_an_operation(lab, janitor_harness):
    await lab.add("w1", "running")
    await protected_pod(lab)
    await lab.start()
    await janitor_harness.ask(RebootNode, "r")
    await janitor_harness.says(RebootNode, "r", "NodeReady", "disruption budget")
    long_ago = {"status": {"startTime": "2020-01-01T00:00:00Z"}}
    await lab.client.patch(RebootNode.resource.path(name="r", sub="status"), long_ago)
    stop = (await lab.get(Claim, "w1-1")).spec.stop
    await lab.kubectl("delete", "poddisruptionbudget/db")
    assert (await janitor_harness.outcome(RebootNode, "r"))[0] == "Succeeded"
    assert 24 * 60 < (stop.deadline - stop.given_at).total_seconds() <= 25 * 60 + 1

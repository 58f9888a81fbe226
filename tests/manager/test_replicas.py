"""Two replicas with --leader-elect."""

import asyncio
import signal

import pytest

from autoscaler.api.claim import Claim
from autoscaler.api.core import Job
from autoscaler.lab import manifests, standin
from autoscaler.lab.kubelet import Hardware
from autoscaler.provider.generated import externalgrpc_pb2 as pb
from autoscaler.provider.generated.externalgrpc_pb2_grpc import CloudProviderStub
from autoscaler.runtime.leader import LEASES
from tests.proxy import Relay

LEASE_SECONDS = 9


@pytest.fixture
async def pair(lab, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(f"leaderElection: {{leaseDuration: {LEASE_SECONDS}s}}")
    second = lab.site.new_operator("second")
    for operator in (lab.operator, second):
        operator.flags += ["--leader-elect", f"--config={config}"]
    return lab.operator, second


async def leads(operator):
    _, text = await operator.fetch(operator.metrics_address, "/metrics")
    return "homelab_autoscaler_leader 1.0" in text


async def increase(operator, delta):
    async with standin.channel(operator.grpc_address) as channel:
        request = pb.NodeGroupIncreaseSizeRequest(id="pool", delta=delta)
        await CloudProviderStub(channel).NodeGroupIncreaseSize(request, wait_for_ready=True)


async def test_all_replicas_answer_one_acts_and_a_clean_stop_hands_over(lab, pair):
    first, second = pair
    await lab.add("w1")
    await lab.start()
    await second.start()
    lab.site.operator = second
    await lab.site.register_webhooks()

    await increase(second, 1)
    await lab.in_service("w1")
    assert (await leads(first), await leads(second)) == (True, False)
    assert "ClaimReady" not in second.process.output()

    assert await first.process.stop() == 0
    await lab.release("w1")
    await lab.asleep("w1")
    assert "ClaimCompleted" in second.process.output()
    assert lab.commands() == {"w1": ["on", "soft"]}


async def test_a_clean_stop_gives_the_lease_up(lab, pair):
    await lab.start()
    await lab.until(lambda: leads(lab.operator), "a leader")
    await lab.operator.process.stop()
    lease = await lab.client.get(LEASES.path(lab.namespace, "homelab-autoscaler"))
    assert "holderIdentity" not in lease["spec"]


async def test_two_replicas_never_claim_one_slot_twice(lab, pair):
    for number in range(8):
        await lab.add(f"w{number}", hardware=Hardware(boots=False))
    await lab.start()
    await pair[1].start()
    await asyncio.gather(*(increase(operator, 4) for operator in pair))
    assert sorted(claim.name for claim in await lab.all(Claim)) == [f"w{n}-1" for n in range(8)]
    await lab.until(lambda: len(lab.commands()) == 8, "every machine to be switched on")
    assert len(await lab.all(Job)) == 8


async def test_a_leader_that_cannot_renew_stops_before_its_lease_runs_out(lab, pair):
    first, second = pair
    await lab.add("w1")
    async with Relay.open(lab.site.plane) as relay:
        lab.route(first, relay)
        await lab.start()
        await second.start()
        relay.hanging = True

        async def succeeded():
            new, old = await leads(second), await leads(first)
            assert not (new and old)
            return new

        await lab.until(succeeded, "the second replica to lead")
        assert "no longer leading" in first.process.output()
        await lab.wake("w1")
        await lab.in_service("w1")

        # The old leader is a candidate like any other, and picks up where the new one stops.
        relay.hanging = False
        relay.cut()
        await second.process.kill()
        await lab.release("w1")
        await lab.asleep("w1")
    assert lab.commands() == {"w1": ["on", "soft"]}


async def test_a_paused_leader_does_nothing_when_it_wakes_up(lab, pair):
    first, second = pair
    machine = await lab.add("w1")
    await lab.start()
    await second.start()
    first.process.signal(signal.SIGSTOP)
    await lab.until(lambda: leads(second), "the second replica to lead")
    second.process.signal(signal.SIGSTOP)
    await lab.apply(manifests.claim("mine", "w1"))
    first.process.signal(signal.SIGCONT)
    await lab.until(lambda: "no longer leading" in first.process.output(), "it to notice")
    assert (await lab.get(Claim, "mine")).status is None

    second.process.signal(signal.SIGCONT)
    await lab.in_service("w1")
    assert machine.commands == ["on"]

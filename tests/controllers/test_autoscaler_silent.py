"""The Group condition AutoscalerSilent, with one replica and with two."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from autoscaler.api.core import Pod
from autoscaler.api.group import Group
from autoscaler.lab import manifests, standin
from autoscaler.provider.generated import externalgrpc_pb2 as pb
from autoscaler.provider.generated.externalgrpc_pb2_grpc import CloudProviderStub
from autoscaler.runtime.leader import LEASES

GRACE = 6


@pytest.fixture
def flags(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(f"autoscalerSilentAfter: {GRACE}s")
    return ["--leader-elect", f"--config={config}"]


@asynccontextmanager
async def calling(operator):
    async def keep_calling(provider):
        while True:
            await provider.Refresh(pb.RefreshRequest(), wait_for_ready=True)
            await asyncio.sleep(0.2)

    async with standin.channel(operator.grpc_address) as channel:
        caller = asyncio.create_task(keep_calling(CloudProviderStub(channel)))
        try:
            yield
        finally:
            caller.cancel()
            await asyncio.wait([caller])


async def becomes(lab, silent):
    def matches(group):
        return bool(group.status.condition("AutoscalerSilent")) == silent

    return await lab.sees(Group, "pool", matches, f"AutoscalerSilent to be {silent}")


async def test_silence_is_shown_outlasts_a_restart_and_ends_at_the_next_call(lab, flags):
    await lab.add("w1")
    lab.operator.flags += flags
    await lab.start()
    await lab.apply(manifests.workload("job"))
    condition = (await becomes(lab, silent=True)).status.condition("AutoscalerSilent")
    assert (condition.reason, "check that its pod runs" in condition.message) == (
        "NoRecentCall",
        True,
    )
    await lab.sees(Pod, "job", lambda pod: pod.status.conditions, "the scheduler's refusal")
    for command in (["status"], ["why", "w1"], ["why", "pod/job"]):
        output = await lab.cli(*command)
        assert condition.message in output
    assert "wakes no machine" in output
    assert "group pool cannot take it" in output

    before = await lab.versions()
    await lab.operator.process.stop()
    await lab.operator.start()
    await asyncio.sleep(GRACE + 2)
    assert await lab.versions() == before

    await lab.call("Refresh")
    await becomes(lab, silent=False)
    await becomes(lab, silent=True)


async def test_calls_to_a_follower_count_and_a_change_of_leader_raises_no_alarm(lab, flags):
    first, second, third = lab.operator, *map(lab.site.new_operator, ("second", "third"))
    for operator in (first, second, third):
        operator.flags += flags
    await lab.add("w1")
    await lab.start()
    await second.start()
    await becomes(lab, silent=True)

    async with calling(second):
        await becomes(lab, silent=False)
        before = await lab.versions()
        await asyncio.sleep(GRACE + 2)
        await first.process.stop()
        await lab.until(lambda: "leading" in second.process.output(), "the second to lead")

        # A leader writes no Lease for its own calls, so the third learns nothing of these.
        await third.start()
        path = LEASES.path(lab.namespace, "homelab-autoscaler-calls")
        lease = await lab.client.get(path)
        await asyncio.sleep(GRACE + 2)
        assert await lab.client.get(path) == lease
        await second.process.stop()
    await lab.until(lambda: "leading" in third.process.output(), "the third to lead")
    await asyncio.sleep(1)
    async with calling(third):
        await asyncio.sleep(GRACE)
        assert await lab.versions() == before

    # The Lease that was left behind is no call.
    await becomes(lab, silent=True)
    before = await lab.versions()
    await third.process.stop()
    await first.start()
    await asyncio.sleep(GRACE / 2)
    assert await lab.versions() == before

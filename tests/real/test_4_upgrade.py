"""`helm upgrade`, and the idle sleep that its new flags bring forward."""

import asyncio
import itertools

from autoscaler.kube.errors import ApiError
from tests.real.home import NAMESPACE, OURS, condition, ipmi

MANAGER = "deployment/homelab-autoscaler-controller-manager"
# By default cluster-autoscaler removes nothing for ten minutes after its start or a scale-up.
IMPATIENT = (
    "--set clusterAutoscaler.flags.scale-down-delay-after-add=0s",
    "--set clusterAutoscaler.flags.unremovable-node-recheck-timeout=2s",
    "--set clusterAutoscaler.flags.scan-interval=2s",
)


async def operators(home):
    """The node of each of the operator's pods, by the pod's name."""
    pods = await home.items(f"/api/v1/namespaces/{NAMESPACE}/pods")
    hosts = {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in pods}
    return {name: host for name, host in hosts.items() if "manager" in name}


async def test_an_upgrade_refuses_no_write_and_leaves_a_sleeper_asleep(home, rack, record):
    sleeper, old = await home.node(home.desktop), await operators(home)
    commands = list(home.desktop.commands)
    writes, refusals = itertools.count(), []

    async def keep_writing():
        while True:
            note = {"metadata": {"annotations": {"example.com/write": str(next(writes))}}}
            try:
                await home.client.patch(f"{OURS}/groups/workers", note)
            except ApiError as error:
                refusals.append(str(error))
            await asyncio.sleep(0.05)

    async with asyncio.TaskGroup() as tasks:
        writer = tasks.create_task(keep_writing())
        await home.upgrade("--set operator.logLevel=debug", *IMPATIENT)
        while old.keys() & await operators(home):
            await asyncio.sleep(0.5)
        await asyncio.sleep(2)
        writer.cancel()
    assert refusals == []
    count = next(writes)
    assert count > 20
    record(f"writes during an upgrade: {count}, of which none was refused")

    # On a slot, the operator would keep that machine on.
    assert list((await operators(home)).values()) == [home.always_on.node]
    after = await home.node(home.desktop)
    assert (after["spec"], after["metadata"]["labels"]) == (
        sleeper["spec"],
        sleeper["metadata"]["labels"],
    )
    assert condition(await home.slot(home.desktop))["reason"] == "Asleep"
    assert (home.desktop.commands, rack.commands) == (commands, [])


async def test_an_idle_machine_goes_to_sleep(home, rack):
    await home.upgrade(*IMPATIENT)
    await home.configure(rack, ipmi(rack), scaleDownUnneededTime="5s")
    await home.says(rack, "Asleep")
    assert (rack.commands, rack.powered) == (["ipmi soft"], False)
    log = await home.shell(f"kubectl logs {MANAGER} --namespace {NAMESPACE}")
    assert any("NodeGroupDeleteNodes" in line and rack.node in line for line in log.splitlines())
    assert not condition(await home.get(f"{OURS}/groups/workers"), "AutoscalerSilent")

"""A sleeping NVIDIA machine keeps its product label, and has no allocatable GPU and no group."""

from autoscaler.api import keys
from autoscaler.api.core import Pod
from autoscaler.lab import manifests
from autoscaler.lab.kubelet import Hardware


async def test_a_gpu_sleeper_stops_neither_wakes_nor_sleep_in_another_group(lab):
    nvidia = Hardware(devices={keys.GPU_RESOURCE: 1}, labels={keys.GPU_PRODUCT: "RTX-3090"})
    await lab.add("gpu", group="gpus", hardware=nvidia)
    w1 = await lab.add("w1")
    await lab.apply(manifests.group("gpus"))
    await lab.start()
    sleeper = await lab.node("gpu")
    assert sleeper.labels[keys.GPU_PRODUCT] == "RTX-3090"
    assert sleeper.status.allocatable[keys.GPU_RESOURCE] == "0"
    await lab.autoscale()

    await lab.apply(manifests.workload("job", nodeSelector={keys.NODE_GROUP: "pool"}))
    await lab.until(lambda: w1.powered, "w1 to be switched on", seconds=60)
    await lab.runs("job")
    await lab.delete(Pod, "job")
    await lab.until(lambda: not w1.powered, "w1 to be switched off")
    await lab.asleep("w1")
    assert lab.commands() == {"w1": ["on", "soft"]}

"""Our allocator against the real kube-scheduler, on seeded pairs of claims and inventories.

Each pair has a Node of its own, so all are scheduled in one batch. `DEVICES_SEED` picks others.

The pairs leave out what scheduler 1.34 has no one right answer for:
- An error that it meets or not by the order in which it tries devices. So an attribute is on all
  of a machine's GPUs or none, and after the first request no list can fail and no `All` is
  constrained.
- `All` in a later entry of `firstAvailable`, where it goes on with the first entry's devices.
- Counters with constraints or taints, where it never gets back those of a device it turned down.
"""

import asyncio
import json
import os
import random
from collections import Counter, defaultdict
from dataclasses import dataclass

import pytest

from autoscaler.api import keys
from autoscaler.api.core import Pod
from autoscaler.api.dra import DeviceClass, ResourceClaim, ResourceSlice
from autoscaler.api.slot import Inventory
from autoscaler.kube.objects import list_of
from autoscaler.lab import until
from autoscaler.lab.controlplane import ControlPlane
from autoscaler.lab.driver import Driver
from autoscaler.lab.site import resource_of
from autoscaler.policy.devices import memory
from autoscaler.waker.policy.dra import allocator
from autoscaler.waker.policy.dra.allocator import Outcome
from tests import builders, device_builders
from tests.device_builders import ATTRIBUTE, CAPACITY, GPU, MIG, NIC, NUMA, VFIO, asking

PAIRS = 400
SEED = int(os.environ.get("DEVICES_SEED", "1"))
# Not DRAConsumableCapacity, which distinctAttribute needs: these pairs then crash scheduler 1.34.
FEATURES = ("DRAPartitionableDevices", "DRADeviceTaints")
XID = {"key": f"{GPU}/xid", "value": "79", "effect": "NoSchedule"}

SELECTORS = [
    device_builders.OVER_40,
    f"{CAPACITY}.memory.compareTo(quantity('40960Mi')) >= 0",
    f"{CAPACITY}.memory == quantity('24576Mi')",
    f"{CAPACITY}.memory.isLessThan(quantity('43G'))",
    f"{CAPACITY}.memory.add(quantity('1Gi')).sub(1).asInteger() > 42949672960",
    f"{CAPACITY}.memory.asApproximateFloat() > 3e10",
    f"{ATTRIBUTE}.gpuModuleID in [2, 3] || {ATTRIBUTE}.brand == 'Nvidia'",
    f"{ATTRIBUTE}.?gpuModuleID.orValue(0) != 1",
    f"has({ATTRIBUTE}.partition2)",
    f"{ATTRIBUTE}.cudaComputeCapability.isGreaterThan(semver('7.5.0'))",
    f"{ATTRIBUTE}.cudaComputeCapability == semver('v8', true)",
    f"{ATTRIBUTE}.driverVersion.major() >= 580 && {ATTRIBUTE}.driverVersion.minor() > 100",
    f"{ATTRIBUTE}.driverVersion.isGreaterThan(semver('580.126.20-rc.1'))",
    f"cel.bind(g, {ATTRIBUTE}, g.architecture != 'Turing' && g.brand == 'Nvidia')",
    f"{ATTRIBUTE}.productName.lowerAscii().matches('a100.*(40|80)gb')",
    f"{ATTRIBUTE}.productName.find('[0-9]+GB') != '24GB'",
    f"{ATTRIBUTE}.productName.contains('A100') && [1, 2].sum() == 3",
    "!has(device.attributes['other.example.com'].model)",
    "!('other.example.com' in device.attributes) || device.attributes['other.example.com'].x",
]
MAY_FAIL = [
    f"{ATTRIBUTE}.gpuModuleID == 1",
    f"{ATTRIBUTE}.cudaComputeCapability == '8.0.0'",
    f"{ATTRIBUTE}.cudaComputeCapability.compareTo(semver('7.5')) >= 0",
    "device.attributes['resource.kubernetes.io'].numaNode == 0",
    "device.attributes['resource.kubernetes.io'].numaNode != '0'",
    f"{ATTRIBUTE}.brand",
]
MIG_SELECTORS = [
    f"{ATTRIBUTE}.profile == '1g.5gb'",
    f"{ATTRIBUTE}.profile == '2g.10gb'",
    f"{CAPACITY}.memory.isGreaterThan(quantity('5Gi'))",
]
LISTED = [(1, 2, 3, "all"), (1, 2, 3), (1, 2)]
SHARED = [NUMA, NUMA, f"{GPU}/partition2", f"{GPU}/architecture", f"{GPU}/cudaComputeCapability"]


def inventory(dice):
    fabric, located, split = (dice.random() < chance for chance in (0.6, 0.85, 0.3))
    devices, counters = [], []
    for index in range(dice.choice((1, 2, 2, 3, 4, 4, 6))):
        name, capability = dice.choice([("Ampere", "8.0.0")] * 3 + [("Turing", "7.5.0")])
        facts = {
            "numa": dice.randrange(2) if located else None,
            "architecture": name,
            "cudaComputeCapability": {"version": capability},
        }
        modules = {"gpuModuleID": index + 1, "partition2": dice.randrange(2)} if fabric else {}
        card = device_builders.gpu(index, dice.choice(("24Gi", "40Gi", "80Gi")), **facts, **modules)
        if dice.random() < 0.1 and not split:
            card["taints"] = [XID]
        if split and index < 2:
            counters.append(
                {"name": f"c{index}", "counters": device_builders.sizes(units=3, memory="15Gi")}
            )
            devices.append(device_builders.drawing(card, f"c{index}", units=3, memory="15Gi"))
            for n, units in enumerate((1, 1, 1, 2)):
                part = device_builders.mig(
                    index, n, f"{units}g.{5 * units}gb", f"{4864 * units}Mi", **facts
                )
                devices.append(
                    device_builders.drawing(part, f"c{index}", units=units, memory=f"{5 * units}Gi")
                )
        else:
            devices.append(card)
        if dice.random() < 0.15:
            devices.append(device_builders.vfio(index, **facts, **modules))
    dice.shuffle(devices)
    per_slice = 128 if counters else dice.choice((2, 128))
    cards = Driver(GPU, devices, counters, per_slice)
    others = [device_builders.nic(n, dice.randrange(2)) for n in range(dice.choice((0, 1, 2)))]
    return [cards, *([Driver(NIC, others)] if others else [])]


def alternative(dice, split, counts, may_fail):
    of = dice.choice([GPU] * 7 + [MIG] * (12 if split else 1) + [VFIO, NIC])
    choices = {GPU: SELECTORS + MAY_FAIL * may_fail, MIG: MIG_SELECTORS}.get(of, [])
    expressions = dice.sample(choices, min(len(choices), dice.choice((0, 0, 1, 1, 1, 2))))
    tolerant = {"tolerations": [{"key": XID["key"], "operator": "Exists"}]}
    return asking(
        *expressions, of=of, count=dice.choice(counts), **tolerant if dice.random() < 0.2 else {}
    )


def wish(dice, split, first):
    requests = [
        [
            alternative(dice, split, counts, first and not n)
            for counts in LISTED[: dice.choice((2, 3))]
        ]
        if dice.random() < 0.25
        else alternative(dice, split, (1, 1, 1, 1, 2, 2, 3, "all"), may_fail=True)
        for n in range(dice.choice((1, 1, 1, 2, 2, 3)))
    ]
    if split or '"All"' in json.dumps(requests[1:] if first else requests):
        return device_builders.wish(*requests)
    names = [f"r{n}/a1" if isinstance(r, list) else f"r{n}" for n, r in enumerate(requests)]
    constraints = [
        {
            "requests": dice.sample(names, dice.randrange(len(names) + 1)),
            "matchAttribute": dice.choice(SHARED),
        }
        for _ in range(dice.choice((0, 0, 1, 1, 2)))
    ]
    return device_builders.wish(*requests, constraints=constraints)


@dataclass
class Pair:
    name: str
    drivers: list
    wishes: list

    @classmethod
    def draw(cls, number):
        dice = random.Random(f"{SEED}/{number}")
        drivers = inventory(dice)
        split = bool(drivers[0].shared_counters)
        wishes = [wish(dice, split, first=not n) for n in range(dice.choice((1, 1, 1, 1, 2)))]
        return cls(f"pair-{number}", drivers, wishes)

    @property
    def claims(self):
        return [f"{self.name}-{n}" for n in range(len(self.wishes))]

    def machine(self):
        size = {"cpu": "4", "pods": "10"}
        yield {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": self.name, "labels": {keys.HOSTNAME: self.name}},
            "status": {"capacity": size, "allocatable": size},
        }
        for driver in self.drivers:
            for manifest in driver.slices(self.name):
                yield {"apiVersion": device_builders.V1, "kind": "ResourceSlice", **manifest}
        yield from map(device_builders.claim, self.claims, self.wishes)

    def pod(self):
        where = {
            "nodeSelector": {keys.HOSTNAME: self.name},
            "tolerations": [{"operator": "Exists"}],
        }
        return device_builders.claiming(self.name, *self.claims, **where)


@pytest.fixture(scope="module")
async def plane():
    taint_rules = "resource.k8s.io/v1alpha3=true"
    async with ControlPlane.open(
        crds=False, features=FEATURES, runtime_config=taint_rules
    ) as plane:
        yield plane


async def create(client, objects):
    async def worker(queue):
        for queued in queue:
            path = resource_of(queued).path("default")
            await client.request("POST", path, queued, {"fieldValidation": "Strict"})

    queue = iter(objects)
    await asyncio.gather(*(worker(queue) for _ in range(8)))


async def scheduled(plane, pairs):
    """What the scheduler says of each pair: nothing, if it has bound the pod."""
    client = plane.client

    async def verdicts(count):
        plane.scheduler.check()
        pods = await list_of(client, Pod, "default")
        said = {
            pod.name: "" if pod.spec.node_name else pod.status.conditions[0].message
            for pod in pods
            if pod.spec.node_name or pod.status.conditions
        }
        await asyncio.sleep(1)
        return len(said) == count and said

    # Its caches are in order, so once it has bound a pod of the last objects it has seen all.
    last = Pair(
        "last", [device_builders.nvidia(device_builders.gpu())], [device_builders.wish(asking())]
    )
    await create(
        client,
        [*device_builders.CLASSES, *(manifest for pair in pairs for manifest in pair.machine())],
    )
    await create(client, [*last.machine(), last.pod()])

    async def caught_up():
        return await verdicts(1) == {"last": ""}

    await until(caught_up, "the scheduler to see every slice and claim", 60)
    await create(client, [pair.pod() for pair in pairs])
    return await until(lambda: verdicts(len(pairs) + 1), "a verdict on every pod", 180)


async def ours(client, pairs):
    """From the objects as the API server gives them, and by way of a slot's stored inventory."""
    classes = {
        device_class.name: device_class.selectors
        for device_class in await list_of(client, DeviceClass)
    }
    claims = {claim.name: claim.devices for claim in await list_of(client, ResourceClaim)}
    slices = defaultdict(list)
    for resource_slice in await list_of(client, ResourceSlice):
        slices[resource_slice.node_name].append(resource_slice)
    verdicts = {}
    for pair in pairs:
        learned = memory.learn(builders.view(node=builders.node(), slices=tuple(slices[pair.name])))
        stored = Inventory.model_validate(learned.dump())
        stock = allocator.Stock(stored.devices, stored.device_pools)
        verdicts[pair.name] = allocator.allocate([claims[c] for c in pair.claims], classes, stock)
    return verdicts


async def test_we_allocate_exactly_when_the_scheduler_does(plane):
    pairs = list(map(Pair.draw, range(PAIRS)))
    theirs = await scheduled(plane, pairs)
    verdicts = await ours(plane.client, pairs)

    disputed = [
        f"{pair.name}: {verdicts[pair.name]}; the scheduler: {theirs[pair.name] or 'bound'}\n"
        f"{json.dumps(pair.wishes)}"
        for pair in pairs
        if (verdicts[pair.name].outcome is Outcome.FITS) != (theirs[pair.name] == "")
    ]
    assert not disputed, "\n\n".join(disputed)

    # Agreeing proves little unless each feature decides some pairs either way.
    outcomes = Counter(verdict.outcome for verdict in verdicts.values())
    assert allocator.TOO_HARD not in verdicts.values()
    assert min(outcomes[Outcome.FITS], outcomes[Outcome.LACKS]) > PAIRS / 4
    assert outcomes[Outcome.UNKNOWN] > 10
    for word in ("firstAvailable", '"All"', "matchAttribute", "quantity(", "semver(", MIG):
        using = (pair for pair in pairs if word in json.dumps(pair.wishes))
        assert {verdicts[pair.name].outcome for pair in using} >= {Outcome.FITS, Outcome.LACKS}, (
            word
        )
    for cause in ("counters that they share", "given one", "tainted"):
        assert any(cause in verdict.why for verdict in verdicts.values()), cause

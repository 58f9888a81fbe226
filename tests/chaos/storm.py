"""Keeps a pool cycling, causes faults meanwhile, and then lets it come to rest."""

import asyncio
import inspect
import itertools
import random
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta

import grpc

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import Node, Pod
from autoscaler.api.scalars import format_time
from autoscaler.api.slot import Slot
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ApiError
from autoscaler.lab import LabError, manifests
from autoscaler.lab.controlplane import ControlPlane
from autoscaler.lab.kubelet import Hardware
from autoscaler.lab.site import Site
from autoscaler.provider.generated import externalgrpc_pb2 as pb
from autoscaler.provider.generated.externalgrpc_pb2_grpc import CloudProviderStub
from tests.chaos import faults
from tests.chaos.invariants import DECLARED, PROVISION_TIME, Checker, marks_on, now
from tests.harness import Harness
from tests.neighbours import labelled_pod
from tests.proxy import Relay

GROUPS = {"kept": "Keep", "deleted": "Delete"}
# Whether a slot has power pods of its own, and whether it has the ipmi driver.
WIRINGS = ((True, True), (False, True), (True, False))
WORKLOAD = {"app": "work"}
TIMERS = {
    "maxNodeProvisionTime": f"{PROVISION_TIME.seconds}s",
    "readinessGateTimeout": "15s",
    "shutdownTimeout": "8s",
    "drainTimeout": "10s",
    "lostAfter": "4s",
}


class Storm:
    def __init__(self, lab, relay, seed):
        self.lab = lab
        self.relay = relay
        self.random = random.Random(seed)
        self.checker = Checker(lab)
        self.group_of = {}
        self.wiring_of = {}
        self.links = {}
        """Each machine's own way to the API server."""
        self.absent = set()
        """The machines that a fault keeps on, with no kubelet that reports."""
        self.wakes_in_vain = 0
        self.faults = Counter()
        self._demand = random.Random(seed + 1)
        self._revision = 0
        self._undoing = set()

    @classmethod
    @asynccontextmanager
    async def open(cls, seed, slots, command=None):
        """On a control plane of its own, as the faults reach that too."""
        async with (
            ControlPlane.open() as plane,
            AsyncExitStack() as network,
            Site.open(plane, "chaos") as site,
            Harness.open(site) as lab,
            Relay.open(plane) as relay,
        ):
            storm = cls(lab, relay, seed)
            site.stack.callback(storm._abandon_faults)
            site.stack.callback(asyncio.create_task(storm.checker.watch()).cancel)
            for number in range(slots):
                await storm._add_machine(number, network)
            await storm.apply_git()
            lab.route(lab.operator, relay)
            lab.operator.command = command or lab.operator.command
            await lab.start(group=None)
            await site.register_webhooks()
            yield storm

    async def _add_machine(self, number, network):
        """Nine machines have every wiring in every group."""
        name, plane = f"w{number}", self.lab.site.plane
        self.group_of[name] = "deleted" if number % 3 == 2 else "kept"
        self.wiring_of[name] = _, has_driver = WIRINGS[(number + number // 3) % 3]
        if has_driver:
            self.checker.readable.add(name)
        machine = await self.lab.site.add_sleeping(name, Hardware(boot_seconds=0.5))
        self.links[name] = link = await network.enter_async_context(Relay.open(plane))
        identity = plane.authority.kubeconfig(link.url, f"system:node:{name}", "system:nodes")
        machine.client = await network.enter_async_context(Client.connect(identity))

    @property
    def cycles(self):
        """Machines that we switched on and then, with no other command in between, off."""
        logs = self.lab.commands().values()
        return sum(pair == ("on", "soft") for log in logs for pair in itertools.pairwise(log))

    def later(self, seconds, undo):
        async def wait_and_undo():
            await asyncio.sleep(seconds)
            while True:
                try:
                    return await done if inspect.isawaitable(done := undo()) else None
                except ApiError as error:
                    if error.status == 404:
                        return None
                    await asyncio.sleep(1)

        self._undoing.add(asyncio.create_task(wait_and_undo()))

    def _abandon_faults(self):
        for task in self._undoing:
            task.cancel()

    async def apply_git(self):
        """Brings back what was deleted. The changed spec also ends a failed boot's back-off."""
        self._revision += 1
        for name, node_object in GROUPS.items():
            await self.lab.apply(manifests.group(name, nodeObject=node_object, **TIMERS))
        for name, group in self.group_of.items():
            machine, (has_pods, has_driver) = self.lab.machines[name], self.wiring_of[name]
            spec = {"power": {"ipmi": manifests.ipmi(machine)}} if has_driver else {}
            if has_pods:
                for pod, on in (("startupPodSpec", True), ("shutdownPodSpec", False)):
                    spec[pod] = {**manifests.power_pod(machine, on), "ttlSecondsAfterFinished": 15}
            slot = manifests.slot(machine, group, nodeLabels=DECLARED, **spec)
            slot["spec"]["pricing"]["watts"] = self._revision
            await self.lab.apply(slot)

    async def give_work(self, name):
        """Have a pod run on the machine until it is evicted."""
        pod = labelled_pod(f"work-{name}", WORKLOAD, nodeSelector={keys.HOSTNAME: name})
        await self.lab.apply(pod)

    async def release_by_hand(self, claim):
        self.checker.released.add(claim.metadata.uid)
        await self.lab.delete(Claim, claim.name, preconditions={"uid": claim.metadata.uid})

    async def _ask(self, name):
        """Ask for the opposite of what the machine is, as cluster-autoscaler or a person would."""
        provider, group = CloudProviderStub(self.lab.channel), self.group_of[name]
        claim = next((c for c in self.checker.claims if c.live and c.slot_name == name), None)
        by_hand = self._demand.random() < 0.25
        held, busy = self._demand.random() < 0.3, self._demand.random() < 0.4
        if claim is None and by_hand:
            spec = {"holdUntil": format_time(now() + timedelta(seconds=30))} if held else {}
            await self.lab.apply(
                manifests.claim(f"{name}-hand-{self._demand.getrandbits(24)}", name, **spec)
            )
        elif claim is None:
            request = pb.NodeGroupIncreaseSizeRequest(id=group, delta=1)
            await provider.NodeGroupIncreaseSize(request, timeout=2)
        elif claim.phase == "ready" and busy:
            await self.give_work(name)
        elif claim.phase == "ready" and (by_hand or claim.spec.hold_until):
            await self.release_by_hand(claim)
        elif claim.phase == "ready":
            # The call names a machine, and the operator picks the claim.
            live = {
                c.metadata.uid for c in await self.lab.all(Claim) if c.live and c.slot_name == name
            }
            refused = live - self.checker.released
            self.checker.released |= live
            try:
                request = pb.NodeGroupDeleteNodesRequest(id=group, nodes=[{"name": name}])
                await provider.NodeGroupDeleteNodes(request, timeout=2)
            except grpc.aio.AioRpcError as error:
                if error.code().name in ("FAILED_PRECONDITION", "NOT_FOUND"):
                    self.checker.released -= refused

    async def _keep_asking(self):
        while True:
            with suppress(ApiError, grpc.aio.AioRpcError):
                await self._ask(self._demand.choice(list(self.group_of)))
            await asyncio.sleep(0.15)

    async def _keep_syncing(self):
        while True:
            await asyncio.sleep(5)
            with suppress(ApiError):
                await self.apply_git()

    async def rage(self, cycles, count, pause=2.0, menu=faults.WEIGHTS, seconds=3600):
        """Until there have been that many power cycles and that many faults."""
        deadline = time.monotonic() + seconds
        async with asyncio.TaskGroup() as tasks:
            background = [
                tasks.create_task(self._keep_asking()),
                tasks.create_task(self._keep_syncing()),
            ]
            while self.cycles < cycles or self.faults.total() < count:
                assert time.monotonic() < deadline, f"only {self.cycles} cycles in {seconds}s"
                (fault,) = self.random.choices(list(menu), list(menu.values()))
                name, wait = (
                    self.random.choice(list(self.group_of)),
                    self.random.uniform(0, 2 * pause),
                )
                await asyncio.sleep(wait)
                with suppress(ApiError):
                    if await fault(self, name) is not False:
                        self.faults[fault.__name__] += 1
            for task in background:
                task.cancel()

    async def _rest(self, unsettled, what):
        last = []

        async def at_rest():
            with suppress(ApiError, grpc.aio.AioRpcError):
                last[:] = await unsettled()
                return not last
            return False

        try:
            await self.lab.until(at_rest, what, 180)
        except LabError:
            self.checker.violations |= {f"invariant 4: {text}" for text in last or [what]}

    async def calm(self):
        """Stop the faults, and return the violations."""
        lab = self.lab
        await asyncio.gather(*self._undoing)
        await lab.operator.process.until(lab.operator.ready)

        async def unsettled():
            present = {slot.name for slot in await lab.all(Slot) if not slot.deleting}
            groups = (await lab.call("NodeGroups")).nodeGroups
            if len(present) < len(self.group_of) or not self._synced or len(groups) < len(GROUPS):
                await self.apply_git()
                self._synced = True
                return ["Git is not applied"]
            await self._unplug_the_undead()
            await self._end_work()
            return await self.checker.unsettled()

        self._synced = False
        await self._rest(unsettled, "the pool to settle")
        self.checker.judge_shutdowns()

        for name in self.group_of:
            await lab.delete(Slot, name)
            lab.machines[name].switch_on()
        await self._rest(self._left_over, "our marks to go")
        if "Traceback" in lab.operator.process.output():
            self.checker.violations.add("the operator logged a traceback")
        return sorted(self.checker.violations)

    async def _unplug_the_undead(self):
        """A kubelet registers once, so only a person can help a running machine with no Node."""
        nodes = {node.name for node in await self.lab.all(Node)}
        for name in self.group_of:
            machine = self.lab.machines[name]
            machine.hardware.soft_offs_to_ignore = 0
            if machine.powered and (name not in nodes or machine.kubelet is None):
                await asyncio.sleep(3)
                if machine.kubelet is None or await self.lab.node(name) is None:
                    machine.cut_power()

    async def _end_work(self):
        """Where no kubelet runs, nothing would confirm a pod's end."""
        for pod in await self.lab.all(Pod):
            if pod.labels == WORKLOAD:
                machine = self.lab.machines[pod.spec.node_selector[keys.HOSTNAME]]
                options = {} if machine.kubelet else {"gracePeriodSeconds": 0}
                await self.lab.delete(Pod, pod.name, **options)

    async def _left_over(self):
        # A claim with a hold has no owner, so it outlives its slot until its time to live is over.
        claims = [
            c
            for c in await self.lab.all(Claim)
            if c.metadata.owner_references or c.has_finalizer or not (c.final and c.spec.hold_until)
        ]
        leftovers = [f"{o.name} is left" for o in (*claims, *await self.lab.all(Pod))]
        for node in await self.lab.all(Node):
            marks = {
                m for m in marks_on(node) if keys.DOMAIN in m or "utoscaler" in m or m in DECLARED
            }
            if marks or node.spec.unschedulable or keys.EXCLUDE_DISRUPTION in node.labels:
                leftovers.append(f"{node.name} is cordoned or still has {sorted(marks)}")
        return leftovers

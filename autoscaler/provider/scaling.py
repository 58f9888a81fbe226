"""The three calls that change something. Each checks everything before its first write."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import grpc

from autoscaler.api import keys
from autoscaler.api.claim import Call, Claim, ClaimPhase, Request
from autoscaler.kube.errors import ApiError, ConflictError, NotFoundError
from autoscaler.policy import claims
from autoscaler.policy.node_group import NodeGroup
from autoscaler.provider import wire
from autoscaler.provider.errors import RefusedError
from autoscaler.provider.generated import externalgrpc_pb2 as pb
from autoscaler.provider.pools import Pools
from autoscaler.runtime.log import Logger
from autoscaler.state.cluster import Cluster

log = Logger("grpc-server")

_CONFLICT_RETRIES = 5
# Each write that is under way takes a TLS connection of its own.
_AT_ONCE = 16


class Scaler:
    def __init__(self, cluster: Cluster, pools: Pools) -> None:
        self._cluster = cluster
        self._pools = pools
        self._one_at_a_time = asyncio.Lock()
        self._forgotten: dict[str, set[str]] = {}
        self._offered: dict[str, str | None] = {}
        """For each slot, the boot whose reboot has already answered a request."""

    def caller_restarted(self) -> None:
        """From 1.36 a restarted cluster-autoscaler overlooks the boots that it asked for before,
        and asks again. Its first request for each group therefore takes those boots over. An
        older one that really wanted more asks once again, a loop later.
        """
        pools = self._pools.all()
        self._forgotten = {p.name: {claim.name for claim in p.requested_boots} for p in pools}
        self._offered.clear()

    async def increase(self, name: str, delta: int) -> None:
        if delta <= 0:
            raise RefusedError(
                grpc.StatusCode.INVALID_ARGUMENT,
                f"delta: {delta} must be above zero; shrink a group with NodeGroupDeleteNodes",
            )
        request = Request(call=Call.INCREASE_SIZE, group=name, delta=delta)
        async with self._one_at_a_time:
            pool = self._pools.require(name)
            started = await self._start(pool, request, delta) if pool.defined else []
        if not started:
            # An OK that starts nothing would block scale-down in every group, loop after loop.
            raise RefusedError(
                grpc.StatusCode.RESOURCE_EXHAUSTED,
                f"no slot of node group {name!r} can be woken now: "
                "`kubectl get slots -o wide` says why, for each",
            )
        log.info("NodeGroupIncreaseSize", nodeGroup=name, delta=delta, claims=started)

    async def _start(self, pool: NodeGroup, request: Request, delta: int) -> list[str]:
        forgotten = self._forgotten.pop(pool.name, ())
        under_way = [*(c for c in pool.requested_boots if c.name in forgotten), *pool.other_boots]
        # From 1.36 it overlooks a rebooting machine too, until it has asked for one.
        reboots = [c for c in pool.reboots if self._offered.get(c.slot_name) != c.rebooted_boot]
        offers = [
            *(partial(self._offer_reboot, claim) for claim in reboots),
            *(partial(self._amend, claim, _unfinished, request=request) for claim in under_way),
            *(partial(self._wake, view.slot.name, request) for view in pool.free),
        ]
        started: list[str] = []
        while offers and (wanted := min(delta - len(started), _AT_ONCE)):
            batch, offers = offers[:wanted], offers[wanted:]
            results = await asyncio.gather(*(offer() for offer in batch), return_exceptions=True)
            started += [result.name for result in results if isinstance(result, Claim)]
            if error := next((r for r in results if isinstance(r, BaseException)), None):
                # What did start must be reported as such: maxSize tells the rest.
                if not (started and isinstance(error, ApiError)):
                    raise error
                break
        return started

    async def _offer_reboot(self, claim: Claim) -> Claim | None:
        self._offered[claim.slot_name] = claim.rebooted_boot
        return claim

    async def _wake(self, slot_name: str, request: Request) -> Claim | None:
        slot = self._cluster.slots.get(slot_name)
        if slot is None or not (view := self._cluster.view(slot)).free:
            return None
        try:
            return await self._cluster.claim(view, request)
        except ApiError as error:
            # Someone else was first: under the same name or, as our webhook tells, under another.
            if isinstance(error, ConflictError) or claims.TAKEN in str(error):
                return None
            raise

    async def decrease(self, name: str, delta: int) -> None:
        if delta >= 0:
            raise RefusedError(
                grpc.StatusCode.INVALID_ARGUMENT,
                f"delta: {delta} must be below zero; grow a group with NodeGroupIncreaseSize",
            )
        async with self._one_at_a_time:
            pool = self._pools.require(name)
            # A reboot that outlasts its patience leaves the target, and goes on. Were that
            # refused, it would end each loop here, and scale nothing until the reboot was over.
            boots = [*pool.requested_boots, *pool.reboots]
            if -delta > len(boots):
                raise RefusedError(
                    grpc.StatusCode.FAILED_PRECONDITION,
                    f"delta: node group {name!r} has {len(boots)} unfinished boots, not {-delta}; "
                    "put running machines to sleep with NodeGroupDeleteNodes",
                )
            # Those that have not begun go first. The controller cancels them.
            boots.sort(key=lambda c: (c.rebooting, c.phase is not ClaimPhase.PENDING, c.seniority))
            request = Request(call=Call.DECREASE_TARGET_SIZE, group=name, delta=delta)
            for claim in boots[:-delta]:
                await self._amend(claim, _unfinished, request=request)
        log.info("NodeGroupDecreaseTargetSize", nodeGroup=name, delta=delta)

    async def delete(self, name: str, nodes: Sequence[pb.ExternalGrpcNode]) -> None:
        async with self._one_at_a_time:
            self._pools.require(name)
            if not nodes or not all(node.name or node.providerID for node in nodes):
                raise RefusedError(
                    grpc.StatusCode.INVALID_ARGUMENT, "nodes: name at least one, and each by name"
                )
            made_up = [node for node in nodes if _is_made_up(node)]
            boots = [self._boot_of(name, node) for node in made_up]
            running = [self._claim_of(name, node.name) for node in nodes if node not in made_up]

            names = tuple(node.name for node in nodes)
            request = Request(call=Call.DELETE_NODES, group=name, nodes=names)
            writes = [
                *(partial(self._give_up, claim, request) for claim in filter(None, boots)),
                *(partial(self._cluster.delete, claim) for claim in filter(None, running)),
            ]
            for first in range(0, len(writes), _AT_ONCE):
                await asyncio.gather(*(write() for write in writes[first : first + _AT_ONCE]))
        log.info("NodeGroupDeleteNodes", nodeGroup=name, nodes=names)

    def _boot_of(self, group: str, node: pb.ExternalGrpcNode) -> Claim | None:
        """The caller keeps its list of instances for minutes, so one that is gone is no error."""
        instance = wire.instance_id(node)
        if instance and instance.group != group:
            raise _in_another_group(node.name, instance.group, group)
        return self._cluster.claims.get(instance.claim) if instance else None

    def _claim_of(self, group: str, node_name: str) -> Claim | None:
        """The claim to delete. None if the machine is asleep, or on its way there."""
        slot = self._cluster.slot_for(node_name)
        if slot is None:
            raise RefusedError(
                grpc.StatusCode.NOT_FOUND,
                f"nodes: no slot has the kubernetesNodeName {node_name!r}",
            )
        if slot.group != group:
            raise _in_another_group(node_name, slot.group, group)
        view = self._cluster.guarded_view(slot)
        claim = view.live_claim
        why = view.scale_down_blocker(self._cluster.clock()) or view.janitor_work
        obstacle = why.message if why else None
        if claim and view.node and view.node.annotations.get(keys.SCALE_DOWN_DISABLED) == "true":
            obstacle = obstacle or f"it has the annotation {keys.SCALE_DOWN_DISABLED}"
        # Deleting a claim that has not taken hold of the machine would power nothing off.
        if view.up and not (claim.state.started_at if claim else view.leaving_claim):
            obstacle = obstacle or "it is still being adopted"
        if obstacle:
            raise RefusedError(
                grpc.StatusCode.FAILED_PRECONDITION, f"node {node_name!r} stays on: {obstacle}"
            )
        return claim

    async def _give_up(self, claim: Claim, request: Request) -> None:
        """Bring the boot's deadline forward to now, unless the kubelet is back."""

        def still_missing(claim: Claim) -> bool:
            slot = self._cluster.slots.get(claim.slot_name)
            back = claim.state.returned_at or (slot and self._cluster.view(slot).up)
            return claim.call == Call.INCREASE_SIZE and (claim.final or not back)

        now = {} if claim.final else {"deadline_at": self._cluster.clock()}
        await self._amend(claim, still_missing, request=request, **now)

    async def _amend(
        self, claim: Claim, applies: Callable[[Claim], bool], **changes: Any
    ) -> Claim | None:
        """Change a claim's spec, if that still applies. The controller may write in between."""
        latest = self._cluster.claims.get(claim.name)
        for _ in range(_CONFLICT_RETRIES):
            if latest is None or not applies(latest):
                return None
            try:
                return await self._cluster.update(
                    latest, latest.but(spec=latest.spec.but(**changes))
                )
            except (ConflictError, NotFoundError):
                latest = await self._cluster.read(Claim, claim.name)
        raise RefusedError(grpc.StatusCode.ABORTED, f"claim {claim.name} keeps changing: try again")


def _unfinished(claim: Claim) -> bool:
    return claim.rebooting or (claim.live and claim.phase is not ClaimPhase.READY)


def _is_made_up(node: pb.ExternalGrpcNode) -> bool:
    return keys.FAKE_NODE_REASON in node.annotations or wire.instance_id(node) is not None


def _in_another_group(node: str, actual: str, asked: str) -> RefusedError:
    return RefusedError(
        grpc.StatusCode.INVALID_ARGUMENT,
        f"nodes: {node!r} is in node group {actual!r}, not in {asked!r}",
    )

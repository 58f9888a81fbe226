"""Removes the marks and finalizers that an uninstalled operator left. No power state changes."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import Job, Node, Pod
from autoscaler.api.janitor_config import ServiceManager
from autoscaler.install import InstallError, gpu_conditions, jobs
from autoscaler.install.shutdowns import Shutdowns
from autoscaler.janitor import handback
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ConflictError, NotFoundError
from autoscaler.kube.objects import list_of, update
from autoscaler.policy import claims, node_marks
from autoscaler.runtime.leader import LEASES


async def hand_back(
    client: Client,
    namespace: str,
    lease: str,
    patience: timedelta,
    say: Callable[[str], None],
    services: ServiceManager | None = None,
) -> None:
    """Wait for the operator to stop, then undo its marks, retrying for at most `patience`.

    `services` is the janitor's service manager, if the janitor was on.
    """
    deadline = time.monotonic() + patience.total_seconds()
    await _await_no_leader(client, LEASES.path(namespace, lease), deadline)
    shutdowns = Shutdowns()
    while True:
        try:
            unsettled = await jobs.withdraw(client, namespace, say)
            shutdowns.observe(unsettled)
            await gpu_conditions.remove(client, say)
            if services:
                await handback.free(client, services, say)
            if not (blockers := await _remove_marks(client, namespace, unsettled, shutdowns, say)):
                return
        except ConflictError as error:
            blockers = [str(error)]
        if time.monotonic() > deadline:
            raise InstallError(f"{'; '.join(blockers)}: wait for that to end, then run this again")
        await asyncio.sleep(1)


async def _await_no_leader(client: Client, path: str, deadline: float) -> None:
    """Wait until no operator holds the Lease, since one that runs would put every mark back."""
    version, since = "", 0.0
    with suppress(NotFoundError):
        while (lease := await client.get(path))["spec"].get("holderIdentity"):
            if version != lease["metadata"]["resourceVersion"]:
                if version and time.monotonic() > deadline:
                    raise InstallError(
                        "the operator still renews its Lease: delete its Deployment first"
                    )
                version, since = lease["metadata"]["resourceVersion"], time.monotonic()
            elif time.monotonic() - since > lease["spec"].get("leaseDurationSeconds", 0):
                return
            await asyncio.sleep(0.5)


async def _remove_marks(
    client: Client,
    namespace: str,
    unsettled: list[Job | Pod],
    shutdowns: Shutdowns,
    say: Callable[[str], None],
) -> list[str]:
    """Remove the marks from Nodes and the finalizers from claims, and return what must wait.

    `unsettled` holds the Jobs and pods that may still switch a machine.
    """
    blockers = [
        f"{obj.resource.kind.lower()} {obj.name} can still switch a machine" for obj in unsettled
    ]
    for node in await list_of(client, Node):
        owner_namespace, _, slot = node.annotations.get(keys.OWNER, "").partition("/")
        if owner_namespace != namespace:
            continue
        if shutdowns.may_go_down(node, slot, time.monotonic()):
            blockers.append(f"node {node.name} is being shut down, and must not take pods")
            continue
        await update(client, node, node_marks.remove_all_marks(node))
        note = "" if node.reporting else "; it is off, and takes pods once you switch it on"
        say(f"handed back node {node.name}{note}")

    stored_claims: list[Claim] = []
    with suppress(NotFoundError):  # the CRDs may have gone first
        stored_claims = await list_of(client, Claim, namespace)
    for claim in stored_claims:
        with suppress(NotFoundError):
            await update(client, claim, claims.without_finalizer(claim))
    return blockers

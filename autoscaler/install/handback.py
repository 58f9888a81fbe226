"""Frees what an operator that is gone has left behind. No machine's power changes."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from autoscaler.api import keys
from autoscaler.api.claim import Claim, Direction
from autoscaler.api.core import Job, Node, Pod
from autoscaler.api.group import GroupSpec
from autoscaler.api.janitor_config import ServiceManager
from autoscaler.install import InstallError, gpu_conditions, jobs
from autoscaler.janitor import handback
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ConflictError, NotFoundError
from autoscaler.kube.objects import list_of, update
from autoscaler.policy import claims, node_marks
from autoscaler.runtime.clock import wall_clock
from autoscaler.runtime.leader import LEASES


async def hand_back(
    client: Client,
    namespace: str,
    lease: str,
    patience: timedelta,
    say: Callable[[str], None],
    services: ServiceManager | None = None,
) -> None:
    """`services` is the janitor's service manager, if the janitor was on."""
    deadline = time.monotonic() + patience.total_seconds()
    await _await_no_leader(client, LEASES.path(namespace, lease), deadline)
    while True:
        try:
            unsettled = await jobs.withdraw(client, namespace, say)
            await gpu_conditions.remove(client, say)
            if services:
                await handback.free(client, services, say)
            if not (left := await _free(client, namespace, unsettled, say)):
                return
        except ConflictError as error:
            left = [str(error)]
        if time.monotonic() > deadline:
            raise InstallError(f"{'; '.join(left)}: run this again when that is over")
        await asyncio.sleep(1)


async def _await_no_leader(client: Client, path: str, deadline: float) -> None:
    """One that still runs would put every mark back."""
    version, since = "", 0.0
    with suppress(NotFoundError):
        while (lease := await client.get(path))["spec"].get("holderIdentity"):
            if version != lease["metadata"]["resourceVersion"]:
                if version and time.monotonic() > deadline:
                    raise InstallError("the operator still renews its Lease: remove it first")
                version, since = lease["metadata"]["resourceVersion"], time.monotonic()
            elif time.monotonic() - since > lease["spec"].get("leaseDurationSeconds", 0):
                return
            await asyncio.sleep(0.5)


async def _free(
    client: Client, namespace: str, unsettled: list[Job | Pod], say: Callable[[str], None]
) -> list[str]:
    """Returns what has to wait. `unsettled` are the Jobs and pods that may yet do something."""
    doomed = {
        each.labels.get(keys.JOB_SLOT)
        for each in unsettled
        if each.labels.get(keys.JOB_TYPE) == Direction.SHUTDOWN
    }
    left = [
        f"{each.resource.kind.lower()} {each.name} can still switch a machine" for each in unsettled
    ]
    for node in await list_of(client, Node):
        home, _, slot = node.annotations.get(keys.OWNER, "").partition("/")
        if home != namespace:
            continue
        told = node_marks.stopping_since(node)
        going = told and told + GroupSpec().shutdown_timeout > wall_clock()
        if node.reporting and (going or slot in doomed):
            left.append(f"node {node.name} is being shut down, and must not take pods")
            continue
        await update(client, node, node_marks.remove_all_marks(node))
        asleep = "" if node.reporting else "; it is off, and takes pods once you switch it on"
        say(f"handed back node {node.name}{asleep}")

    found: list[Claim] = []
    with suppress(NotFoundError):  # the CRDs may have gone first
        found = await list_of(client, Claim, namespace)
    for claim in found:
        with suppress(NotFoundError):
            await update(client, claim, claims.without_finalizer(claim))
    return left

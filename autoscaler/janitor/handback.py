"""Frees the janitor's unfinished objects when its operator is gone."""

from collections.abc import Callable
from contextlib import suppress

from autoscaler.api import janitor
from autoscaler.api.core import Node
from autoscaler.api.janitor_config import ServiceManager
from autoscaler.janitor.policy import operands
from autoscaler.kube.client import Client
from autoscaler.kube.errors import NotFoundError
from autoscaler.kube.objects import list_of, update


async def free(client: Client, services: ServiceManager, say: Callable[[str], None]) -> None:
    manager = operands.resolve(services)
    nodes = {node.name: node for node in await list_of(client, Node)}
    found: list[janitor.Operation] = []
    for kind in janitor.KINDS:
        with suppress(NotFoundError):  # the CRDs may have gone first
            found += await list_of(client, kind)
    for operation in found:
        if janitor.FINALIZER not in operation.metadata.finalizers:
            continue
        node = nodes.get(operation.node_name)
        if node and isinstance(operation, janitor.GPUReset) and not operation.complete:
            labels = operands.stopped(manager, operation, node)
            await update(client, node, operands.switched(manager, node, labels, on=True))
        await update(client, operation, operation.without_finalizer())
        say(f"let go of {operation.title}")

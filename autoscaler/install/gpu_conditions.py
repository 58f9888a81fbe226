"""Takes the GPU monitor's conditions off the Nodes, where nothing would update them any more."""

import json
from collections.abc import Callable
from contextlib import suppress

from autoscaler.api import keys
from autoscaler.api.core import Node
from autoscaler.api.gpu import Check
from autoscaler.api.meta import Json
from autoscaler.kube.client import Client
from autoscaler.kube.errors import NotFoundError


def written_by_us(node: Json) -> list[str]:
    """Return the types of the Node's GPU conditions that our monitor wrote.

    NVSentinel's conditions have the same types, so the field manager decides.
    """
    owned = {
        json.loads(key.removeprefix("k:"))["type"]
        for entry in node["metadata"].get("managedFields", ())
        if entry.get("manager") == keys.APP
        for key in entry.get("fieldsV1", {}).get("f:status", {}).get("f:conditions", ())
        if key.startswith("k:")
    }
    return sorted(owned & set(Check))


async def remove(client: Client, say: Callable[[str], None]) -> None:
    """Remove our GPU conditions from every Node, as the monitor also runs on those with no slot."""
    async for page in client.pages(Node.resource.path(), {}):
        for node in page["items"]:
            if not (types := written_by_us(node)):
                continue
            name = node["metadata"]["name"]
            patch = {"status": {"conditions": [{"type": t, "$patch": "delete"} for t in types]}}
            with suppress(NotFoundError):
                path = Node.resource.path(name=name, sub="status")
                await client.patch(path, patch, "strategic-merge")
                say(f"removed the GPU conditions of node {name}")

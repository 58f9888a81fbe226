"""/validate, for RebootNode, TerminateNode and GPUReset. Exclusions are enforced only here."""

from autoscaler.api import janitor
from autoscaler.api.core import Node
from autoscaler.api.meta import Json
from autoscaler.janitor.policy.exclusions import why_excluded
from autoscaler.kube.errors import ApiError
from autoscaler.state.cluster import Cluster
from webhooks import review
from webhooks.findings import at, quoted, text_at


def _change(manifest: Json, old: Json) -> str | None:
    """Our CRDs refuse these too, but the cluster may have NVSentinel's."""
    for path in (("nodeName",), ("selector", "uuids"), ("selector", "pciBusIDs")):
        if (at(manifest, "spec", *path) or None) != (at(old, "spec", *path) or None):
            return f"spec.{'.'.join(path)}: {janitor.IMMUTABLE}"
    return None


async def _fault(cluster: Cluster, manifest: Json) -> str | None:
    kind, name = text_at(manifest, "kind"), text_at(manifest, "spec", "nodeName")
    if kind not in (known.resource.kind for known in janitor.KINDS):
        return None
    behaviour = cluster.config.janitor.config
    key, controller = behaviour.controllers.of(kind)
    if not controller.enabled:
        return (
            f"the {kind} controller is disabled: "
            f"set janitor.config.controllers.{key}.enabled to true"
        )
    try:
        # A label that was set a moment ago must count.
        node = await cluster.read(Node, name) if name else None
    except ApiError as error:
        return f"spec.nodeName: cannot read the node {quoted(name)} ({error}): try again"
    if node is None:
        return f"spec.nodeName: node {quoted(name)} does not exist: see `kubectl get nodes`"
    return why_excluded(node, behaviour.nodes.exclusions)


async def verdict(cluster: Cluster, request: review.Request) -> Json:
    if request.object is None or request.sub_resource:
        return review.allow()
    if request.old_object:
        fault = _change(request.object, request.old_object)
    else:
        fault = await _fault(cluster, request.object)
    return review.refuse(fault, []) if fault else review.allow()

"""The validating webhook for RebootNode, TerminateNode and GPUReset.

The janitor's controller does not check node exclusions, so it relies on this webhook for them.
"""

from autoscaler.api import janitor
from autoscaler.api.core import Node
from autoscaler.api.meta import Json
from autoscaler.janitor.policy.exclusions import why_excluded
from autoscaler.kube.errors import ApiError
from autoscaler.state.cluster import Cluster
from webhooks import review
from webhooks.findings import at, quoted, text_at


def _update_refusal(manifest: Json, old: Json) -> str | None:
    """Return the refusal for an update that changes an immutable field, or None.

    Our CRDs refuse such an update too, but the cluster may have NVSentinel's CRDs.
    """
    for path in (("nodeName",), ("selector", "uuids"), ("selector", "pciBusIDs")):
        if (at(manifest, "spec", *path) or None) != (at(old, "spec", *path) or None):
            return f"spec.{'.'.join(path)}: {janitor.IMMUTABLE}"
    return None


async def _creation_refusal(cluster: Cluster, manifest: Json) -> str | None:
    """Return why a new operation is refused, or None if it is allowed."""
    kind, name = text_at(manifest, "kind"), text_at(manifest, "spec", "nodeName")
    if kind not in (known.resource.kind for known in janitor.KINDS):
        return None
    janitor_config = cluster.config.janitor.config
    key, controller = janitor_config.controllers.of(kind)
    if not controller.enabled:
        return (
            f"the {kind} controller is disabled: "
            f"set janitor.config.controllers.{key}.enabled to true"
        )
    try:
        # Bypass the cache, so that an exclusion label that was set a moment ago counts.
        node = await cluster.read(Node, name) if name else None
    except ApiError as error:
        return f"spec.nodeName: cannot read the node {quoted(name)} ({error}): try again"
    if node is None:
        return f"spec.nodeName: node {quoted(name)} does not exist: see `kubectl get nodes`"
    return why_excluded(node, janitor_config.nodes.exclusions)


async def verdict(cluster: Cluster, request: review.Request) -> Json:
    """Return the admission response for the creation or update of an operation."""
    if request.object is None or request.sub_resource:
        return review.allow()
    if request.old_object:
        refusal = _update_refusal(request.object, request.old_object)
    else:
        refusal = await _creation_refusal(cluster, request.object)
    return review.refuse(refusal, []) if refusal else review.allow()

"""The /validate webhook, which admits or refuses a slot, a Group or a claim."""

import asyncio
from contextlib import suppress

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.group import Group
from autoscaler.api.meta import Json
from autoscaler.api.slot import Slot
from autoscaler.kube.errors import ApiError
from autoscaler.state.cluster import Cluster
from webhooks import review, rules
from webhooks.findings import Finding, at, list_at, text_at

# This is well below the time that the API server waits for a webhook.
_CATCH_UP_SECONDS = 3


class _CachedNeighbours:
    """Answers `rules.Neighbours` from the operator's caches.

    `existing` holds the names that the API server has just listed, so that an object which was
    deleted but is still cached does not count.
    """

    def __init__(self, cluster: Cluster, existing: set[str] | None = None) -> None:
        self._cluster = cluster
        self._existing = existing

    def _still_existing(self, names: list[str]) -> list[str]:
        return [name for name in names if self._existing is None or name in self._existing]

    def slots_for(self, node_name: str) -> list[str]:
        return self._still_existing(
            [s.name for s in self._cluster.slots_by_node[node_name] if not s.deleting]
        )

    def slot_count(self) -> int:
        return len(self._still_existing([slot.name for slot in self._cluster.slots]))

    def live_claims_on(self, slot_name: str) -> list[str]:
        slot = self._cluster.slots.get(slot_name)
        claims = (
            self._cluster.view(slot).claims if slot else self._cluster.claims_by_slot[slot_name]
        )
        return self._still_existing([claim.name for claim in claims if claim.live])

    def lacks(self, kind: str, name: str) -> bool:
        cluster = self._cluster
        caches = {"Group": cluster.groups.get, "slot": cluster.slots.get}
        return caches.get(kind, cluster.nodes.get)(name) is None


async def _among_others(cluster: Cluster, manifest: Json, new: bool) -> list[Finding]:
    """Return the findings that depend on other objects, after the caches catch up if need be."""
    findings = rules.among(manifest, _CachedNeighbours(cluster), new)
    # The operator's claims have deterministic names, so a duplicate is refused even if the cache
    # has not seen the first.
    made_by_operator = keys.CLAIM_FINALIZER in list_at(manifest, "metadata", "finalizers")
    kind = {k.resource.kind: k for k in (Slot, Claim)}.get(manifest["kind"])
    if not (new and kind) or (made_by_operator and not findings):
        return findings
    # kubectl sends a file's next object before our watch has seen the previous one.
    with suppress(ApiError, TimeoutError):
        async with asyncio.timeout(_CATCH_UP_SECONDS):
            existing = await cluster.catch_up(kind)
            await cluster.catch_up(Group if kind is Slot else Slot)
        return rules.among(manifest, _CachedNeighbours(cluster, existing), new)
    return findings


async def verdict(cluster: Cluster, request: review.Request) -> Json:
    """Refuse the object if it has a fault that is new, and otherwise allow it with warnings."""
    manifest = request.object
    if manifest is None or request.sub_resource or at(manifest, "metadata", "deletionTimestamp"):
        return review.allow()
    if not text_at(manifest, "apiVersion").startswith(f"{keys.DOMAIN}/"):
        return review.allow()

    findings = rules.alone(manifest, cluster.taken)
    if request.old_object:
        findings = rules.added(findings, request.old_object, cluster.taken)
    if request.namespace != cluster.namespace:
        problem = f"the operator looks only at the namespace {cluster.namespace}"
        findings.append(Finding(("metadata", "namespace"), problem, "move it there", warning=True))
    # With a stale cache the object is admitted, since the controller copes with every clash.
    elif not cluster.problem and text_at(manifest, "kind"):
        findings += await _among_others(cluster, manifest, new=request.operation == "CREATE")

    warnings = [str(finding) for finding in findings if finding.warning]
    if faults := [str(finding) for finding in findings if not finding.warning]:
        listed = faults[0] if len(faults) == 1 else "\n* ".join([f"{len(faults)} faults:", *faults])
        return review.refuse(listed, warnings)
    return review.allow(warnings)

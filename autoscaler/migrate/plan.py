"""Plans the writes that convert a cluster, in an order that is safe to interrupt at any point.

The old version is served until the very last write, so that a second run finds what is left. That
also keeps the garbage collector from concluding that a slot's v1alpha1 owner is gone.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from autoscaler.api import crd, keys
from autoscaler.api.core import CRDS, Job, Node
from autoscaler.api.meta import Json
from autoscaler.kube.patch import merge_patch
from autoscaler.migrate import preflight, rules
from autoscaler.migrate.changes import applied
from autoscaler.migrate.discover import (
    KINDS,
    RELEASE_NAME,
    RELEASE_NAMESPACE,
    WEBHOOKS,
    Survey,
    is_old_hook,
    old_resource,
    place,
    title,
)
from autoscaler.policy import node_marks
from autoscaler.validate.check import OLD_API_VERSION, OLD_VERSION
from webhooks.findings import at, list_at, mapping_at, text_at

# These are field managers' names. A Go program's field manager is named after its binary.
HELM = "helm"
_GO_OPERATOR = "manager"
_SCALERS = (_GO_OPERATOR, "cluster-autoscaler")


@dataclass(frozen=True)
class Write:
    """One request to the API server."""

    verb: Literal["patch", "delete", "apply"]
    """How the body is sent. An apply is made as Helm, and leaves Helm the only field manager."""
    path: str
    body: Json


@dataclass(frozen=True)
class Step:
    """Some writes that belong together, and the lines that describe them to the user."""

    lines: list[str]
    writes: list[Write] = field(default_factory=list)
    version: str | None = None
    """The resourceVersion that the first write expects. Each later one expects the last
    result's."""


def _cordoner(node: Json) -> str | None:
    """Return the field manager that cordoned the Node, or None if none is recorded."""
    return next(
        (
            entry.get("manager")
            for entry in list_at(node, "metadata", "managedFields")
            if "f:unschedulable" in mapping_at(entry, "fieldsV1", "f:spec")
        ),
        None,
    )


def _cordon_steps(slot: Json, raw: Json) -> Iterator[Step]:
    """Yield a step that takes over a Node's cordon, or that says why the cordon is left alone."""
    node, cordoner = Node.model_validate(raw), _cordoner(raw)
    if not node.spec.unschedulable or node_marks.is_parked(node):
        return
    by = f" by {cordoner}" if cordoner else ""
    # The Go operator would have woken and uncordoned a sleeper, whoever had cordoned it.
    sleeper = not node.reporting and at(slot, "spec", "powerState") == "off"
    # It gave up on uncordoning a machine that was slow to boot.
    forgotten = cordoner in _SCALERS and at(slot, "status", "lastShutdownTime")
    if not (sleeper or forgotten):
        yield Step([f"{title(raw)}: leave the cordon{by}: no automatic wake until it is lifted"])
        return
    line = f"{title(raw)}: take over the cordon{by}"
    if node.reporting:
        line += ", which the new operator will lift"
    elif cordoner not in _SCALERS:
        line += ": if the machine must stay off, give its slot `maintenance: true`"
    patch = merge_patch(node.dump(), node_marks.cordon_and_hide(node, foreign_cordon=False).dump())
    yield Step([line], [Write("patch", node.path(), patch)])


def _webhook_step(manifest: Json) -> Step:
    """Return the step that removes the Go operator's webhook, and keeps any others beside it."""
    path = WEBHOOKS.path(name=place(manifest)[1])
    if others := [hook for hook in manifest["webhooks"] if not is_old_hook(hook)]:
        write = Write("patch", path, {"webhooks": others})
        return Step([f"{title(manifest)}: remove the Go operator's webhook"], [write])
    return Step([f"{title(manifest)}: delete"], [Write("delete", path, {})])


def _job_step(job: Json) -> Step:
    write = Write("delete", Job.resource.path(*place(job)), {"propagationPolicy": "Background"})
    return Step([f"{title(job)}: delete, as it has ended and its owner is {OLD_VERSION}"], [write])


def _crd_write(old: Json, release: str, namespace: str, keep_old_version: bool) -> Write:
    """Return the write that installs the new CRD, marked as belonging to the Helm release."""
    new = crd.definition(KINDS[old["spec"]["names"]["kind"]])
    new["metadata"] |= {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {
            RELEASE_NAME: release,
            RELEASE_NAMESPACE: namespace,
            preflight.KEEP: "keep",
            "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        },
    }
    if keep_old_version:
        (version,) = (v for v in old["spec"]["versions"] if v["name"] == OLD_VERSION)
        new["spec"]["versions"].append({**version, "storage": False})
    return Write("apply", CRDS.path(name=place(old)[1]), new)


def _managed_fields(manifest: Json) -> list[Json]:
    """Return the object's managedFields, moved to the new version and without the operators'.

    GitOps tools thus keep their fields. An entry for a version that is gone would break server-side
    apply.
    """
    kept = [
        {**entry, "apiVersion": keys.API_VERSION}
        for entry in list_at(manifest, "metadata", "managedFields")
        if entry.get("manager") not in (_GO_OPERATOR, keys.APP) and not entry.get("subresource")
    ]
    return kept or [{}]  # An empty list would mean "no change".


def _object_step(manifest: Json) -> Step:
    """Return the step that converts one slot or Group, and drops its old status."""
    changes = rules.changes(manifest, exported=False)
    new = applied(manifest, changes)
    # kubectl uses its last-applied record to see which fields have left a manifest, so convert it.
    with suppress(ValueError):
        last = json.loads(text_at(new, "metadata", "annotations", rules.LAST_APPLIED))
        if text_at(last, "apiVersion") == OLD_API_VERSION:
            record = json.dumps(applied(last, rules.changes(last)), separators=(",", ":"))
            new["metadata"]["annotations"][rules.LAST_APPLIED] = f"{record}\n"
    lines = [f"{title(manifest)}: {change.finding}" for change in changes]
    writes = []
    if "status" in manifest:
        lines.append(f"{title(manifest)}: status: dropped: the operator writes a new one")
        status = old_resource(manifest["kind"]).path(*place(manifest), "status")
        writes.append(Write("patch", status, {"status": None}))
    path = KINDS[manifest["kind"]].resource.path(*place(manifest))
    writes.append(Write("patch", path, merge_patch(manifest, new)))
    # This is a separate write. Otherwise we would own the fields that we changed, and the next
    # change to them from Git would be a conflict.
    writes.append(Write("patch", path, {"metadata": {"managedFields": _managed_fields(manifest)}}))
    return Step(lines, writes, manifest["metadata"]["resourceVersion"])


def steps(survey: Survey, release: str, namespace: str) -> Iterator[Step]:
    """Yield the steps that convert the surveyed cluster, in the order in which they must run."""
    # The cordons come first, while the slots still say which machines were put to sleep.
    for slot in survey.slots:
        if node := survey.node_of(slot):
            yield from _cordon_steps(slot, node)
            if (provider := text_at(node, "spec", "providerID")).startswith("homelab://"):
                yield Step([f"{title(node)}: keep the providerID {provider}, which does no harm"])
    yield from map(_webhook_step, survey.webhooks)
    yield from map(_job_step, survey.jobs)
    for old in survey.crds:
        line = f"{title(old)}: store as {keys.VERSION}, for the Helm release {namespace}/{release}"
        yield Step([line], [_crd_write(old, release, namespace, keep_old_version=True)])
    yield from map(_object_step, survey.objects)
    for old in survey.crds:
        status = CRDS.path(name=place(old)[1], sub="status")
        forget = Write("patch", status, {"status": {"storedVersions": [keys.VERSION]}})
        final = _crd_write(old, release, namespace, keep_old_version=False)
        yield Step([f"{title(old)}: remove {OLD_VERSION}"], [forget, final])

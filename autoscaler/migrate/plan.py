"""The writes that convert a cluster, in an order that is safe to break off at any point.

The old version is served until the very last write, so that a second run finds the rest. It also
keeps the garbage collector from taking a slot's v1alpha1 owner for gone.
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

# Field managers. A Go program's is the name of its binary.
HELM = "helm"
_GO_OPERATOR = "manager"
_SCALERS = (_GO_OPERATOR, "cluster-autoscaler")


@dataclass(frozen=True)
class Write:
    verb: Literal["patch", "delete", "apply"]
    """An apply is made as Helm, and leaves Helm the only manager."""
    path: str
    body: Json


@dataclass(frozen=True)
class Step:
    lines: list[str]
    writes: list[Write] = field(default_factory=list)
    version: str | None = None
    """The resourceVersion that the first write expects. Each further one follows on from it."""


def _cordoner(node: Json) -> str | None:
    return next(
        (
            entry.get("manager")
            for entry in list_at(node, "metadata", "managedFields")
            if "f:unschedulable" in mapping_at(entry, "fieldsV1", "f:spec")
        ),
        None,
    )


def _cordon(slot: Json, raw: Json) -> Iterator[Step]:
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


def _webhook(found: Json) -> Step:
    path = WEBHOOKS.path(name=place(found)[1])
    if others := [hook for hook in found["webhooks"] if not is_old_hook(hook)]:
        write = Write("patch", path, {"webhooks": others})
        return Step([f"{title(found)}: remove the Go operator's webhook"], [write])
    return Step([f"{title(found)}: delete"], [Write("delete", path, {})])


def _job(job: Json) -> Step:
    write = Write("delete", Job.resource.path(*place(job)), {"propagationPolicy": "Background"})
    return Step([f"{title(job)}: delete, as it has ended and its owner is {OLD_VERSION}"], [write])


def _definition(old: Json, release: str, namespace: str, both: bool) -> Write:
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
    if both:
        (version,) = (v for v in old["spec"]["versions"] if v["name"] == OLD_VERSION)
        new["spec"]["versions"].append({**version, "storage": False})
    return Write("apply", CRDS.path(name=place(old)[1]), new)


def _managers(found: Json) -> list[Json]:
    """Git keeps its fields. An entry for a version that is gone would break server-side apply."""
    kept = [
        {**entry, "apiVersion": keys.API_VERSION}
        for entry in list_at(found, "metadata", "managedFields")
        if entry.get("manager") not in (_GO_OPERATOR, keys.APP) and not entry.get("subresource")
    ]
    return kept or [{}]  # an empty list would mean "no change"


def _object(found: Json) -> Step:
    changes = rules.changes(found, exported=False)
    new = applied(found, changes)
    # From this, kubectl works out which fields have left a manifest.
    with suppress(ValueError):
        last = json.loads(text_at(new, "metadata", "annotations", rules.LAST_APPLIED))
        if text_at(last, "apiVersion") == OLD_API_VERSION:
            record = json.dumps(applied(last, rules.changes(last)), separators=(",", ":"))
            new["metadata"]["annotations"][rules.LAST_APPLIED] = f"{record}\n"
    lines = [f"{title(found)}: {change.finding}" for change in changes]
    writes = []
    if "status" in found:
        lines.append(f"{title(found)}: status: dropped: the operator writes a new one")
        status = old_resource(found["kind"]).path(*place(found), "status")
        writes.append(Write("patch", status, {"status": None}))
    path = KINDS[found["kind"]].resource.path(*place(found))
    writes.append(Write("patch", path, merge_patch(found, new)))
    # Apart, or we would own what we changed, and Git's next change to it would be a conflict.
    writes.append(Write("patch", path, {"metadata": {"managedFields": _managers(found)}}))
    return Step(lines, writes, found["metadata"]["resourceVersion"])


def steps(survey: Survey, release: str, namespace: str) -> Iterator[Step]:
    # First, while the slots still say which machines were put to sleep.
    for slot in survey.slots:
        if node := survey.node_of(slot):
            yield from _cordon(slot, node)
            if (provider := text_at(node, "spec", "providerID")).startswith("homelab://"):
                yield Step([f"{title(node)}: keep the providerID {provider}, which does no harm"])
    yield from map(_webhook, survey.webhooks)
    yield from map(_job, survey.jobs)
    for old in survey.crds:
        line = f"{title(old)}: store as {keys.VERSION}, for the Helm release {namespace}/{release}"
        yield Step([line], [_definition(old, release, namespace, both=True)])
    yield from map(_object, survey.objects)
    for old in survey.crds:
        status = CRDS.path(name=place(old)[1], sub="status")
        forget = Write("patch", status, {"status": {"storedVersions": [keys.VERSION]}})
        final = _definition(old, release, namespace, both=False)
        yield Step([f"{title(old)}: remove {OLD_VERSION}"], [forget, final])

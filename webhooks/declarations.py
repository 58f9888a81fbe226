"""Checks the labels, annotations, capacity and taints that a slot declares for its Node."""

import re
from collections.abc import Iterator

from autoscaler.api.meta import Json
from autoscaler.api.scalars import LABEL_KEY
from autoscaler.policy.reserved_keys import Field, Taken, is_protected_taint, owner_of
from webhooks.findings import Finding, list_at, mapping_at, text_at

MAX_ANNOTATION_BYTES = 256 * 1024

_FIELDS = {Field.LABELS: "nodeLabels", Field.ANNOTATIONS: "nodeAnnotations"}
_NATIVE_RESOURCE = r"cpu|memory|pods|ephemeral-storage|(hugepages|attachable-volumes)-.+"
_KEY_FORM = (
    "write a name of up to 63 letters, digits, '-', '_' and '.' that begins and ends with a letter "
    "or digit, after an optional lower-case DNS prefix and '/'"
)


def is_valid_key(field: Field, key: str) -> bool:
    """Return whether Kubernetes accepts this as the key of a label or an annotation."""
    # Kubernetes lets an annotation's prefix have capitals.
    text = key.lower() if field is Field.ANNOTATIONS else key
    return len(key.rpartition("/")[0]) <= 253 and re.fullmatch(LABEL_KEY, text) is not None


def annotation_bytes(annotations: Json) -> int:
    """Return the size of the annotations, as Kubernetes counts it against its limit."""
    return sum(len(f"{key}{value}".encode(errors="replace")) for key, value in annotations.items())


def check(slot: Json, taken: Taken) -> Iterator[Finding]:
    """Yield the findings for a slot's declarations. `taken` holds keys that modules reserve."""
    for field, name in _FIELDS.items():
        for key in sorted(mapping_at(slot, "spec", name)):
            path = ("spec", name, key)
            if owner := owner_of(field, key, taken):
                remedy = "remove it, or use a prefix of your own, such as pool.example.com/"
                yield Finding(path, f"the key is reserved for {owner}", remedy)
            elif not is_valid_key(field, key):
                yield Finding(path, "this is not a valid key", _KEY_FORM)

    if (
        size := annotation_bytes(mapping_at(slot, "spec", "nodeAnnotations"))
    ) > MAX_ANNOTATION_BYTES:
        yield Finding(
            ("spec", "nodeAnnotations"),
            f"{size} bytes is over the 256 kB ({MAX_ANNOTATION_BYTES} bytes) that a Node may have",
            "keep large values in a ConfigMap",
            identity="annotation size",
        )

    for resource in mapping_at(slot, "spec", "nodeCapacity"):
        known = re.fullmatch(_NATIVE_RESOURCE, resource)
        if not known and not ("/" in resource and is_valid_key(Field.LABELS, resource)):
            yield Finding(
                ("spec", "nodeCapacity", resource),
                "no pod can ask for a resource of this name",
                "use cpu, memory, pods, ephemeral-storage, or a name like nvidia.com/gpu",
                warning=True,
            )

    for index, taint in enumerate(list_at(slot, "spec", "nodeTaints")):
        if is_protected_taint(text_at(taint, "key"), readiness_taints=()):
            yield Finding(
                ("spec", "nodeTaints", index, "key"),
                "Kubernetes, cluster-autoscaler or this operator sets this taint, so it is skipped",
                "remove it",
                warning=True,
            )

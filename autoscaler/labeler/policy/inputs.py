"""What an expression sees of a node and of its ResourceSlices."""

import re
from collections.abc import Iterable, Mapping

from autoscaler.api import labeler
from autoscaler.api.core import Node
from autoscaler.api.dra import ResourceSlice
from autoscaler.api.meta import Json

VARIABLES = {"node": "map<string,dyn>", "resourceSlices": "list<dyn>"}


def integer(text: str) -> int | None:
    """The number that a label or a quantity spells in plain digits, if CEL can hold it."""
    return int(text) if re.fullmatch(r"-?[0-9]{1,19}", text) and abs(int(text)) < 2**63 else None


def _with_integers(values: Mapping[str, str]) -> Json:
    return {k: v if (number := integer(v)) is None else number for k, v in values.items()}


def variables(node: Node, pools: Iterable[list[ResourceSlice]]) -> Json:
    metadata = {
        "name": node.name,
        "uid": node.metadata.uid or "",
        "resourceVersion": node.metadata.resource_version or "",
        "labels": _with_integers(node.labels),
        "annotations": node.metadata.keeping(labeler.DCGM_BOOTSTRAPPED).annotations,
    }
    status = {
        "allocatable": _with_integers(node.status.allocatable),
        "capacity": _with_integers(node.status.capacity),
    }
    return {
        "node": {"metadata": metadata, "spec": {}, "status": status},
        "resourceSlices": [
            {"metadata": found.metadata.dump(), "spec": found.spec}
            for pool in pools
            for found in pool
        ],
    }

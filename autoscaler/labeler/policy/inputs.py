"""Builds the variables that a CEL expression sees: a node and its ResourceSlices."""

import re
from collections.abc import Iterable, Mapping

from autoscaler.api import labeler
from autoscaler.api.core import Node
from autoscaler.api.dra import ResourceSlice
from autoscaler.api.meta import Json

VARIABLES = {"node": "map<string,dyn>", "resourceSlices": "list<dyn>"}


def integer(text: str) -> int | None:
    """Return the number that a label or a quantity spells in plain digits, if CEL can hold it."""
    return int(text) if re.fullmatch(r"-?[0-9]{1,19}", text) and abs(int(text)) < 2**63 else None


def _with_integers(values: Mapping[str, str]) -> Json:
    """Return the mapping with each value that is a plain number converted to an int."""
    return {
        key: text if (number := integer(text)) is None else number for key, text in values.items()
    }


def variables(node: Node, pools: Iterable[list[ResourceSlice]]) -> Json:
    """Return the values of VARIABLES for this node and these pools of ResourceSlices."""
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
            {"metadata": resource_slice.metadata.dump(), "spec": resource_slice.spec}
            for pool in pools
            for resource_slice in pool
        ],
    }

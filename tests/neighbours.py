"""As much of Longhorn, Rook and kured as the guards look at."""

import json
from datetime import UTC, datetime

from autoscaler.api import keys
from autoscaler.api.scalars import format_time
from autoscaler.kube.errors import ApiError
from autoscaler.lab import manifests
from tests.manifests import daemon_set


async def install_longhorn(lab):
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1beta2", "served": True, "storage": True}
    for kind in ("Replica", "Volume"):
        plural = f"{kind.lower()}s"
        spec = {
            "group": "longhorn.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{**version, "schema": {"openAPIV3Schema": anything}}],
        }
        await lab.apply(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"{plural}.longhorn.io"},
                "spec": spec,
            }
        )

        async def served(plural=plural):
            try:
                return await lab.client.get(f"/apis/longhorn.io/v1beta2/{plural}")
            except ApiError:
                return None

        await lab.until(served, f"{plural} to be served")


def longhorn(kind, name, **fields):
    return {"apiVersion": "longhorn.io/v1beta2", "kind": kind, "metadata": {"name": name}, **fields}


def labelled_pod(name, labels, **spec):
    pod = manifests.workload(name, {"cpu": "1m"}, **spec)
    pod["metadata"]["labels"] = labels
    return pod


def kured_lock(node, seconds=0):
    created = format_time(datetime.now(UTC))
    return {"nodeID": node, "created": created, "TTL": seconds * 10**9}


def kured(lock):
    manifest = daemon_set("kured", nodeSelector={"no": "where"})
    text = lock if isinstance(lock, str) else json.dumps(lock)
    manifest["metadata"]["annotations"] = {keys.KURED_LOCK: text} if lock else {}
    return manifest

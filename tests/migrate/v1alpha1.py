"""What the Go operator leaves in a cluster, cut down to what the migration depends on."""

import base64
import gzip
import json
from datetime import UTC, datetime, timedelta

import yaml

from autoscaler.api import keys
from autoscaler.api.scalars import format_time

VERSION = f"{keys.DOMAIN}/v1alpha1"
NAMESPACE = keys.DEFAULT_NAMESPACE
NOW = datetime.now(UTC)
OPERATOR = "homelab-autoscaler-controller-manager"
LOCKS = {
    "homelab-autoscaler.dev/operation-lock": "scale-down",
    "homelab-autoscaler.dev/lock-owner": "node-controller",
}
_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def ago(minutes):
    return format_time(NOW - timedelta(minutes=minutes))


def crd(kind, keep=True):
    plural = f"{kind.lower()}s"
    spec = {**_OPEN, "required": ["powerState"]} if kind == "Node" else _OPEN
    schema = {"type": "object", "properties": {"spec": spec, "status": _OPEN}}
    version = {"name": "v1alpha1", "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{keys.DOMAIN}",
            "labels": {"app.kubernetes.io/version": "0.1.14"},
            "annotations": {"helm.sh/resource-policy": "keep"} if keep else {},
        },
        "spec": {
            "group": keys.DOMAIN,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{**version, "schema": {"openAPIV3Schema": schema}}],
        },
    }


def group(**spec):
    metadata = {"name": "pool", "namespace": NAMESPACE}
    return {"apiVersion": VERSION, "kind": "Group", "metadata": metadata, "spec": spec}


def slot(name, power="off", **spec):
    return {
        "apiVersion": VERSION,
        "kind": "Node",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": {"group": "pool"}},
        "spec": {
            "kubernetesNodeName": name,
            "powerState": power,
            "pricing": {"hourlyRate": "1.5", "podRate": "0"},
            "startupPodSpec": {"image": "up"},
            "shutdownPodSpec": {"image": "down"},
            **spec,
        },
    }


def status(progress, **minutes_ago):
    return {
        "powerState": "on" if progress in ("ready", "shuttingdown") else "off",
        "progress": progress,
        "conditions": [{"type": "Shutdown", "status": "False", "reason": "NodeShutdown"}],
        **{name: ago(minutes) for name, minutes in minutes_ago.items()},
    }


def deployment(replicas):
    labels = {"app.kubernetes.io/name": keys.APP, "control-plane": "controller-manager"}
    pod = {"containers": [{"name": "manager", "image": "old"}], "serviceAccountName": OPERATOR}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": OPERATOR, "namespace": NAMESPACE, "labels": labels},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


def job(name, node, script="true", **spec):
    labels = {"app": keys.APP, "group": "pool", "node": node, "type": "shutdown"}
    pod = {
        "restartPolicy": "OnFailure",
        "tolerations": [{"key": keys.CONTROL_PLANE, "operator": "Exists"}],
        "containers": [{"name": "shutdown", "image": "sh", "command": ["sh", "-c", script]}],
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels},
        "spec": {"template": {"metadata": {"labels": labels}, "spec": pod}, **spec},
    }


def webhook():
    """It fails closed, and nothing serves it any more."""
    rule = {"apiGroups": [keys.DOMAIN], "apiVersions": ["v1alpha1"], "resources": ["nodes"]}
    hook = {
        "name": "vnode-v1alpha1.kb.io",
        "clientConfig": {"service": {"name": "gone", "namespace": NAMESPACE}},
        "rules": [{**rule, "operations": ["CREATE", "UPDATE"]}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "old"},
        "webhooks": [hook],
    }


def release_record(name, *objects):
    """The Secret in which Helm keeps a release."""
    packed = gzip.compress(json.dumps({"manifest": yaml.safe_dump_all(objects)}).encode())
    labels = {"owner": "helm", "name": name, "version": "1", "status": "deployed"}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": f"sh.helm.release.v1.{name}.v1", "labels": labels},
        "stringData": {"release": base64.b64encode(packed).decode()},
    }

"""Registers an operator's webhooks with the API server."""

from autoscaler.api import keys
from autoscaler.api.meta import Json


def manifests(name: str, namespace: str, url: str, ca_bundle: str) -> list[Json]:
    """Return the webhook configurations that send one namespace's reviews to `url`."""

    def hook(hook_name: str, path: str, policy: str, rule: Json, **more: object) -> Json:
        return {
            "name": f"{hook_name}.{keys.DOMAIN}",
            "clientConfig": {"url": url + path, "caBundle": ca_bundle},
            "rules": [{"apiVersions": ["*"], **rule}],
            "failurePolicy": policy,
            "sideEffects": "None",
            "timeoutSeconds": 5,
            "admissionReviewVersions": ["v1"],
            **more,
        }

    def ours(hook_name: str, policy: str, resources: list[str]) -> Json:
        return hook(
            hook_name,
            "/validate",
            policy,
            {
                "apiGroups": [keys.DOMAIN],
                "resources": resources,
                "operations": ["CREATE", "UPDATE"],
            },
            namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            # Dropping a finalizer must work while the webhook is down, too.
            matchConditions=[
                {"name": "not-deleting", "expression": "!has(object.metadata.deletionTimestamp)"}
            ],
        )

    nodes = {"apiGroups": [""], "resources": ["nodes"], "operations": ["CREATE"]}
    hooks = {
        "MutatingWebhookConfiguration": [hook("park-node", "/park-node", "Ignore", nodes)],
        "ValidatingWebhookConfiguration": [
            ours("slots", "Fail", ["nodes", "groups"]),
            # The operator makes claims itself, and must not wait for its own webhook.
            ours("claims", "Ignore", ["nodeclaims"]),
        ],
    }
    version = "admissionregistration.k8s.io/v1"
    return [
        {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "webhooks": webhooks}
        for kind, webhooks in hooks.items()
    ]

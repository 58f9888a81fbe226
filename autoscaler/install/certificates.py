"""Keeps the chart's certificates. Each step writes only what is wrong, so it may run any time."""

import asyncio
import base64
import hashlib
import time
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from autoscaler.api import keys
from autoscaler.api.meta import Json, Resource
from autoscaler.install import InstallError, pki
from autoscaler.kube.client import Client
from autoscaler.kube.errors import NotFoundError

AUTHORITY, SERVER, CLIENT, WEBHOOK = (
    f"{keys.APP}-{name}" for name in ("authority", "grpc-server", "grpc-client", "webhook")
)
SECRETS = Resource("v1", "Secret", "secrets")
DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments")
WEBHOOKS = [
    Resource("admissionregistration.k8s.io/v1", kind, f"{kind.lower()}s", namespaced=False)
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
]

# Argo CD starts us beside the objects that we patch, and cert-manager takes a moment.
_PATIENCE_SECONDS = 120


class CertificateReconciler:
    def __init__(self, client: Client, namespace: str, say: Callable[[str], None]) -> None:
        self._client = client
        self._namespace = namespace
        self._say = say

    async def issue(self, validity: timedelta, now: datetime) -> None:
        held = await self._held(AUTHORITY)
        if (authority := pki.authority(held, AUTHORITY, now)) != held:
            await self._store(self._namespace, AUTHORITY, authority)
        # With localhost, a port-forward reaches the same servers.
        hosts = [f"{keys.APP}.{self._namespace}.svc", "localhost"]
        for name in (SERVER, WEBHOOK, CLIENT):
            held = await self._held(name)
            wanted = pki.leaf(held, name, [] if name == CLIENT else hosts, authority, now, validity)
            if wanted != held:
                await self._store(self._namespace, name, wanted)

    async def trust_webhooks(self) -> None:
        secret = await self._awaited(SECRETS.path(self._namespace, WEBHOOK))
        bundle = secret["data"]["ca.crt"]
        for resource in WEBHOOKS:
            found = await self._awaited(path := resource.path(name=keys.APP))
            stale = [h for h in found["webhooks"] if h["clientConfig"].get("caBundle") != bundle]
            if stale:
                hooks = [{"name": h["name"], "clientConfig": {"caBundle": bundle}} for h in stale]
                await self._client.patch(path, {"webhooks": hooks}, kind="strategic-merge")
                self._say(f"wrote the caBundle of {resource.kind} {keys.APP}")

    async def supply(self, namespace: str, deployment: str) -> None:
        """cluster-autoscaler reads its certificate once, so a new one takes a new pod."""
        files = _files(await self._awaited(SECRETS.path(self._namespace, CLIENT)))
        if namespace != self._namespace:
            await self._store(namespace, CLIENT, files)
        found = await self._awaited(path := DEPLOYMENTS.path(namespace, deployment))
        digest = hashlib.sha256(files.get("tls.crt", b"") + files.get("ca.crt", b"")).hexdigest()
        stamp = {keys.CLIENT_CERTIFICATE: digest}
        if (
            not stamp.items()
            <= found["spec"]["template"]["metadata"].get("annotations", {}).items()
        ):
            patch = {"spec": {"template": {"metadata": {"annotations": stamp}}}}
            await self._client.patch(path, patch)
            self._say(f"restarted Deployment {namespace}/{deployment} with its new certificate")

    async def _held(self, name: str) -> pki.Files:
        found = await _or_none(self._client.get(SECRETS.path(self._namespace, name)))
        return _files(found) if found else {}

    async def _store(self, namespace: str, name: str, files: pki.Files) -> None:
        secret = {
            "apiVersion": SECRETS.api_version,
            "kind": SECRETS.kind,
            "metadata": {"name": name, "labels": {"app.kubernetes.io/part-of": keys.APP}},
            "type": "kubernetes.io/tls",
            "data": {file: base64.b64encode(content).decode() for file, content in files.items()},
        }
        query = {"fieldManager": keys.APP, "force": "true"}
        await self._client.patch(SECRETS.path(namespace, name), secret, "apply", query)
        self._say(f"wrote Secret {namespace}/{name}")

    async def _awaited(self, path: str) -> Json:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (found := await _or_none(self._client.get(path))):
            if time.monotonic() > deadline:
                raise InstallError(f"{path} does not exist: install it, or correct the values")
            await asyncio.sleep(1)
        return found


async def _or_none(reading: Awaitable[Json]) -> Json | None:
    try:
        return await reading
    except NotFoundError:
        return None


def _files(secret: Json) -> pki.Files:
    return {name: base64.b64decode(content) for name, content in secret.get("data", {}).items()}

"""Issues and renews the chart's certificates. Each step is idempotent, and may run any time."""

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

# Argo CD may start this Job before the objects that it patches exist, and cert-manager takes a
# moment to write its Secrets.
_PATIENCE_SECONDS = 120


class CertificateReconciler:
    """Writes the TLS Secrets, and updates whatever must trust or use them."""

    def __init__(self, client: Client, namespace: str, say: Callable[[str], None]) -> None:
        self._client = client
        self._namespace = namespace
        self._report = say

    async def issue(self, validity: timedelta, now: datetime) -> None:
        """Write the Secrets of the authority and its three certificates, where missing or due."""
        stored = await self._read_files(AUTHORITY)
        if (authority := pki.authority(stored, AUTHORITY, now)) != stored:
            await self._store(self._namespace, AUTHORITY, authority)
        # With localhost, a port-forward reaches the same servers.
        hosts = [f"{keys.APP}.{self._namespace}.svc", "localhost"]
        for name in (SERVER, WEBHOOK, CLIENT):
            stored = await self._read_files(name)
            wanted = pki.leaf(
                stored, name, [] if name == CLIENT else hosts, authority, now, validity
            )
            if wanted != stored:
                await self._store(self._namespace, name, wanted)

    async def trust_webhooks(self) -> None:
        """Make the API server trust the webhook, by writing each configuration's caBundle."""
        secret = await self._wait_for(SECRETS.path(self._namespace, WEBHOOK))
        bundle = secret["data"]["ca.crt"]
        for resource in WEBHOOKS:
            configuration = await self._wait_for(path := resource.path(name=keys.APP))
            stale = [
                hook
                for hook in configuration["webhooks"]
                if hook["clientConfig"].get("caBundle") != bundle
            ]
            if stale:
                hooks = [
                    {"name": hook["name"], "clientConfig": {"caBundle": bundle}} for hook in stale
                ]
                await self._client.patch(path, {"webhooks": hooks}, kind="strategic-merge")
                self._report(f"wrote the caBundle of {resource.kind} {keys.APP}")

    async def supply(self, namespace: str, deployment: str) -> None:
        """Give cluster-autoscaler its client certificate, and restart it if that has changed.

        It reads the certificate only when it starts.
        """
        files = _files(await self._wait_for(SECRETS.path(self._namespace, CLIENT)))
        if namespace != self._namespace:
            await self._store(namespace, CLIENT, files)
        workload = await self._wait_for(path := DEPLOYMENTS.path(namespace, deployment))
        digest = hashlib.sha256(files.get("tls.crt", b"") + files.get("ca.crt", b"")).hexdigest()
        stamp = {keys.CLIENT_CERTIFICATE: digest}
        if (
            not stamp.items()
            <= workload["spec"]["template"]["metadata"].get("annotations", {}).items()
        ):
            patch = {"spec": {"template": {"metadata": {"annotations": stamp}}}}
            await self._client.patch(path, patch)
            self._report(f"restarted Deployment {namespace}/{deployment} with its new certificate")

    async def _read_files(self, name: str) -> pki.Files:
        """Return the files of one of our Secrets, or none if it does not exist."""
        secret = await _or_none(self._client.get(SECRETS.path(self._namespace, name)))
        return _files(secret) if secret else {}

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
        self._report(f"wrote Secret {namespace}/{name}")

    async def _wait_for(self, path: str) -> Json:
        """Return the object at `path`, waiting a while for it to be created."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (obj := await _or_none(self._client.get(path))):
            if time.monotonic() > deadline:
                raise InstallError(
                    f"{path} does not exist: install it, or correct its name and namespace "
                    "in the chart's values"
                )
            await asyncio.sleep(1)
        return obj


async def _or_none(reading: Awaitable[Json]) -> Json | None:
    try:
        return await reading
    except NotFoundError:
        return None


def _files(secret: Json) -> pki.Files:
    return {name: base64.b64decode(content) for name, content in secret.get("data", {}).items()}

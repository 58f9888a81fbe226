"""Reads everything that the Go operator has left in a cluster."""

import base64
import binascii
import gzip
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from autoscaler.api import keys
from autoscaler.api.core import CRDS, Job, Node, Pod
from autoscaler.api.group import Group
from autoscaler.api.meta import Json, Resource
from autoscaler.api.slot import Slot
from autoscaler.kube.client import Client
from autoscaler.kube.errors import NotFoundError
from autoscaler.validate import documents
from autoscaler.validate.check import OLD_API_VERSION, OLD_VERSION
from webhooks.findings import at, list_at, mapping_at, text_at

KINDS = {kind.resource.kind: kind for kind in (Group, Slot)}
WEBHOOKS = Resource(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
    namespaced=False,
)
RELEASE_NAME, RELEASE_NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"

_DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments")
_LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases")
_SECRETS = Resource("v1", "Secret", "secrets")
_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts")
_OPERATOR = f"app.kubernetes.io/name={keys.APP},control-plane=controller-manager"
_OLD_POWER = f"{keys.JOB_APP}={keys.APP},{keys.JOB_TYPE} in (startup,shutdown),!{keys.JOB_CLAIM}"
_OLD_LEASE = "1076db86.homecluster.dev"


@dataclass(frozen=True)
class Release:
    """A Helm release that owns the Go operator or its CRDs."""

    name: str
    namespace: str
    objects: list[Json]
    """The objects as Helm recorded them. `helm uninstall` deletes by this record."""


@dataclass
class Survey:
    """The objects in a cluster that bear on its conversion, as the API server returned them."""

    crds: list[Json] = field(default_factory=list)
    """Our CRDs that still have the old version."""
    objects: list[Json] = field(default_factory=list)
    """Their Groups and slots in every namespace, because a CRD's version applies to all."""
    nodes: dict[str, Json] = field(default_factory=dict)
    webhooks: list[Json] = field(default_factory=list)
    jobs: list[Json] = field(default_factory=list)
    power_pods: list[Json] = field(default_factory=list)
    deployments: list[Json] = field(default_factory=list)
    operator_pods: list[Json] = field(default_factory=list)
    leases: list[Json] = field(default_factory=list)
    releases: list[Release] = field(default_factory=list)
    accounts: set[tuple[str, str]] = field(default_factory=set)

    @property
    def slots(self) -> list[Json]:
        return [manifest for manifest in self.objects if manifest["kind"] == Slot.resource.kind]

    def node_of(self, slot: Json) -> Json | None:
        return self.nodes.get(text_at(slot, "spec", "kubernetesNodeName"))


def place(manifest: Json) -> tuple[str, str]:
    """Return an object's namespace and name."""
    return text_at(manifest, "metadata", "namespace"), text_at(manifest, "metadata", "name")


def title(manifest: Json) -> str:
    """Return how messages name an object, such as `slot default/nas`."""
    kind = (
        "slot"
        if manifest["kind"] == "Node" and manifest["apiVersion"] != "v1"
        else manifest["kind"]
    )
    return f"{kind} {'/'.join(filter(None, place(manifest)))}"


def old_resource(kind: str) -> Resource:
    """Return where the API server serves the v1alpha1 version of a kind."""
    return Resource(OLD_API_VERSION, kind, KINDS[kind].resource.plural)


def is_old_hook(hook: Json) -> bool:
    """Return whether a webhook is the Go operator's.

    A policy engine's webhook may cover the old version among other things, and is not.
    """
    return text_at(hook, "name") == f"vnode-{OLD_VERSION}.kb.io" and all(
        rule.get("apiGroups") == [keys.DOMAIN] for rule in list_at(hook, "rules")
    )


async def _list(
    client: Client, resource: Resource, namespace: str = "", **query: str
) -> list[Json]:
    """Return all objects of a kind, each with the apiVersion and kind that a list leaves out."""
    head = {"apiVersion": resource.api_version, "kind": resource.kind}
    return [
        {**head, **item}
        async for page in client.pages(resource.path(namespace), query)
        for item in page["items"] or ()
    ]


def _recorded_objects(secret: Json) -> Iterator[Json]:
    """Yield the objects in a Helm release's Secret, or none if it cannot be decoded."""
    with suppress(binascii.Error, OSError, EOFError, ValueError):
        packed = base64.b64decode(base64.b64decode(text_at(secret, "data", "release")))
        text = text_at(json.loads(gzip.decompress(packed)), "manifest")
        for document in documents.parse("", text.encode()):
            if isinstance(document.value, dict):
                yield document.value


async def _releases(client: Client, members: list[Json]) -> list[Release]:
    """Return the installed Helm releases that own any of these objects."""
    owners = {
        (annotations.get(RELEASE_NAMESPACE, ""), annotations[RELEASE_NAME])
        for member in members
        if RELEASE_NAME in (annotations := mapping_at(member, "metadata", "annotations"))
    }
    releases = []
    for namespace, name in sorted(owners):
        records = await _list(client, _SECRETS, namespace, labelSelector=f"owner=helm,name={name}")
        records.sort(key=lambda record: int(at(record, "metadata", "labels", "version") or 0))
        if records and at(records[-1], "metadata", "labels", "status") != "uninstalled":
            releases.append(Release(name, namespace, list(_recorded_objects(records[-1]))))
    return releases


async def take(client: Client) -> Survey:
    """Read the cluster into a Survey, which is empty if no CRD has the old version."""
    survey = Survey()
    for name, kind in KINDS.items():
        with suppress(NotFoundError):
            crd = await client.get(CRDS.path(name=kind.resource.full_name))
            if any(version["name"] == OLD_VERSION for version in crd["spec"]["versions"]):
                survey.crds.append(crd)
        if survey.crds and survey.crds[-1]["spec"]["names"]["kind"] == name:
            survey.objects += await _list(client, old_resource(name))
    if not survey.crds:
        return survey
    survey.nodes = {place(node)[1]: node for node in await _list(client, Node.resource)}
    survey.webhooks = [
        manifest
        for manifest in await _list(client, WEBHOOKS)
        if any(map(is_old_hook, list_at(manifest, "webhooks")))
    ]
    survey.jobs = await _list(client, Job.resource, labelSelector=_OLD_POWER)
    survey.power_pods = await _list(client, Pod.resource, labelSelector=_OLD_POWER)
    survey.deployments = await _list(client, _DEPLOYMENTS, labelSelector=_OPERATOR)
    survey.operator_pods = await _list(client, Pod.resource, labelSelector=_OPERATOR)
    survey.leases = await _list(client, _LEASES, fieldSelector=f"metadata.name={_OLD_LEASE}")
    survey.releases = await _releases(client, [*survey.crds, *survey.deployments])
    for namespace in {place(slot)[0] for slot in survey.slots}:
        survey.accounts |= set(map(place, await _list(client, _ACCOUNTS, namespace)))
    return survey

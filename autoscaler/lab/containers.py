"""Turns a pod's container into a local command. The image is ignored: the command must be here."""

import base64
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from autoscaler.api.meta import Json, Metadata
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ApiError
from autoscaler.lab.pki import write_kubeconfig

LAST_WORDS = "termination-log"

_SOURCES = {"secret": "secrets", "configMap": "configmaps"}


class ConfigurationError(Exception):
    """What a real kubelet calls CreateContainerConfigError."""


class MountError(ConfigurationError):
    """A volume cannot be set up. A real kubelet says so only in a FailedMount Event."""

    def __init__(self, volume: str, cause: Exception) -> None:
        super().__init__(f'MountVolume.SetUp failed for volume "{volume}" : {cause}')


@dataclass(frozen=True)
class Command:
    arguments: list[str]
    environment: dict[str, str]


def expand(text: str, variables: dict[str, str]) -> str:
    """Kubernetes' own substitution: $(NAME) if it is defined, and $$ for a dollar sign."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[0] == "$$" else variables.get(m[1], m[0]), text
    )


async def _read(client: Client, namespace: str, kind: str, reference: Json) -> dict[str, str]:
    name = reference.get("name") or reference["secretName"]
    try:
        found = await client.get(f"/api/v1/namespaces/{namespace}/{_SOURCES[kind]}/{name}")
    except ApiError as error:
        if reference.get("optional") and error.status == 404:
            return {}
        raise ConfigurationError(f'{kind.lower()} "{name}" not found') from error
    data: dict[str, str] = found.get("data", {})
    return {k: base64.b64decode(v).decode() for k, v in data.items()} if kind == "secret" else data


async def _variables(client: Client, namespace: str, container: Json) -> dict[str, str]:
    variables: dict[str, str] = {}
    for source in container.get("envFrom", ()):
        for kind in _SOURCES:
            if reference := source.get(f"{kind}Ref"):
                data = await _read(client, namespace, kind, reference)
                variables |= {source.get("prefix", "") + key: v for key, v in data.items()}
    for variable in container.get("env", ()):
        variables[variable["name"]] = expand(variable.get("value", ""), variables)
        for kind in _SOURCES:
            if reference := variable.get("valueFrom", {}).get(f"{kind}KeyRef"):
                data = await _read(client, namespace, kind, reference)
                if reference["key"] not in data and not reference.get("optional"):
                    raise ConfigurationError(f"couldn't find key {reference['key']} in {kind}")
                variables[variable["name"]] = data.get(reference["key"], "")
    return variables


async def _account(client: Client, pod: Metadata, spec: Json, scratch: Path) -> dict[str, str]:
    """The pod's token goes into a kubeconfig, as its usual place is the host's here."""
    if not any("projected" in volume for volume in spec.get("volumes", ())):
        return {}
    namespace = pod.namespace or ""
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{spec['serviceAccountName']}/token"
    bound = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid}
    try:
        token = (await client.create(path, {"spec": {"boundObjectRef": bound}}))["status"]["token"]
    except ApiError as error:
        raise MountError("kube-api-access", error) from error
    trusted = await _read(client, namespace, "configMap", {"name": "kube-root-ca.crt"})
    file = write_kubeconfig(scratch, client.server, trusted["ca.crt"], {"token": token}, namespace)
    return {"KUBECONFIG": str(file)}


async def prepare(client: Client, pod: Metadata, spec: Json, scratch: Path) -> Command:
    """Mounting needs root, so volumes go under `scratch` and mentions of their paths follow."""
    container, namespace = spec["containers"][0], pod.namespace or ""
    volumes = {volume["name"]: volume for volume in spec.get("volumes", ())}
    scratch.mkdir(parents=True, exist_ok=True)
    moved = {container["terminationMessagePath"]: str(scratch / LAST_WORDS)}
    for mount in container.get("volumeMounts", ()):
        for kind in _SOURCES.keys() & volumes[mount["name"]].keys():
            directory = scratch / mount["name"]
            directory.mkdir(parents=True, exist_ok=True)
            try:
                data = await _read(client, namespace, kind, volumes[mount["name"]][kind])
            except ConfigurationError as error:
                raise MountError(mount["name"], error) from error
            for key, value in data.items():
                (directory / key).write_text(value)
                (directory / key).chmod(0o700)
            moved[mount["mountPath"].rstrip("/")] = str(directory / mount.get("subPath", ""))

    def relocate(text: str) -> str:
        paths = "|".join(map(re.escape, moved))
        pattern = rf"(?<![\w/])({paths})(?![\w.-])"
        return re.sub(pattern, lambda match: moved[match[0]], text)

    variables = await _variables(client, namespace, container)
    words = (*container.get("command", ()), *container.get("args", ()))
    # Our own command comes first, as it would in our image.
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)))
    return Command(
        [relocate(expand(word, variables)) for word in words],
        {
            "PATH": path,
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            **await _account(client, pod, spec, scratch),
            **{name: relocate(value) for name, value in variables.items()},
        },
    )

"""Turns a pod's container into a local command. The image is ignored, so it must be installed."""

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
    """A container cannot be set up. A real kubelet calls this CreateContainerConfigError."""


class MountError(ConfigurationError):
    """A volume cannot be set up. A real kubelet says so only in a FailedMount Event."""

    def __init__(self, volume: str, cause: Exception) -> None:
        super().__init__(f'MountVolume.SetUp failed for volume "{volume}" : {cause}')


@dataclass(frozen=True)
class Command:
    """The arguments and environment of the process that stands for a container."""

    arguments: list[str]
    environment: dict[str, str]


def expand(text: str, variables: dict[str, str]) -> str:
    """Substitute as Kubernetes does: $(NAME) if it is defined, and $$ for a dollar sign."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda match: "$" if match[0] == "$$" else variables.get(match[1], match[0]),
        text,
    )


async def _read(client: Client, namespace: str, kind: str, reference: Json) -> dict[str, str]:
    """Return the decoded data of the Secret or ConfigMap that `reference` names."""
    name = reference.get("name") or reference["secretName"]
    try:
        source = await client.get(f"/api/v1/namespaces/{namespace}/{_SOURCES[kind]}/{name}")
    except ApiError as error:
        if reference.get("optional") and error.status == 404:
            return {}
        raise ConfigurationError(f'{kind.lower()} "{name}" not found') from error
    data: dict[str, str] = source.get("data", {})
    return {k: base64.b64decode(v).decode() for k, v in data.items()} if kind == "secret" else data


async def _variables(client: Client, namespace: str, container: Json) -> dict[str, str]:
    """Return the container's environment, from its `envFrom` and `env`."""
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
    """Write the pod's token into a kubeconfig, and return the variable that names the file.

    The token's usual path cannot be used, as it would be a path on the host.
    """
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
    """Return the command for the pod's first container, with its volumes written out.

    Mounting needs root, so volumes go under `scratch`, and their mount paths are rewritten wherever
    the arguments or the environment mention them.
    """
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

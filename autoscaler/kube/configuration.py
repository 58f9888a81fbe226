"""Finds the API server's address, and our credentials for it."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from kubernetes.aio import config
from kubernetes.aio.client.configuration import Configuration

from autoscaler.kube.errors import ConfigError


async def load_configuration(kubeconfig: Path | None, context: str | None) -> Any:
    """Return the client's configuration, from a kubeconfig or from the pod's service account."""
    configuration = Configuration()
    named = str(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
    in_cluster = not (named or context) and "KUBERNETES_SERVICE_HOST" in os.environ
    file = named or str(Path.home() / ".kube" / "config")
    try:
        if in_cluster:
            config.load_incluster_config(configuration)
        else:
            await config.load_kube_config(file, context, configuration, persist_config=False)
    except Exception as error:
        # The loader lets YAML, type and file errors through. A YAML error quotes the file, which
        # holds credentials, so only the name of such an error is shown.
        cause = error if isinstance(error, config.ConfigException) else type(error).__name__
        source = "the pod's service account" if in_cluster else f"the kubeconfig {file}"
        raise ConfigError(
            f"cannot use {source} ({cause}): name a working kubeconfig with --kubeconfig"
        ) from error
    _resolve_proxy(configuration)
    return configuration


def _resolve_proxy(configuration: Any) -> None:
    """Read the proxy variables once, and keep aiohttp from reading the environment itself.

    It would do so for each request, and a login from .netrc would clash with our token.
    """
    configuration.client_session_kwargs = {"trust_env": False}
    server = urlsplit(configuration.host)
    if not (configuration.proxy or proxy_bypass(server.hostname or "")):
        configuration.proxy = getproxies().get(server.scheme)

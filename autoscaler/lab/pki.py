"""The lab's throwaway certificate authority."""

import base64
import json
from pathlib import Path

import trustme

from autoscaler.lab import HOST


class Authority:
    """Issues certificates and kubeconfigs into a directory."""

    def __init__(self, directory: Path) -> None:
        self._ca = trustme.CA()
        self._directory = directory
        self.pem = self._ca.cert_pem.bytes()

    @property
    def bundle(self) -> str:
        """The certificate, as a `caBundle` field wants it."""
        return base64.b64encode(self.pem).decode()

    def issue(self, name: str, user: str | None = None, group: str | None = None) -> Path:
        """Return a directory with tls.crt, tls.key and ca.crt, for a client or a local server."""
        leaf = self._ca.issue_cert(HOST, "localhost", common_name=user, organization_name=group)
        directory = self._directory / name
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "tls.crt").write_bytes(leaf.cert_chain_pems[0].bytes())
        (directory / "tls.key").write_bytes(leaf.private_key_pem.bytes())
        (directory / "ca.crt").write_bytes(self.pem)
        return directory

    def kubeconfig(self, server: str, user: str, group: str, namespace: str = "default") -> Path:
        """Write a kubeconfig with a client certificate for this user, and return its path."""
        directory = self.issue(f"{user}-{server.rpartition(':')[2]}".replace(":", "-"), user, group)
        credentials = {
            "client-certificate": str(directory / "tls.crt"),
            "client-key": str(directory / "tls.key"),
        }
        return write_kubeconfig(directory, server, self.pem.decode(), credentials, namespace)


def write_kubeconfig(
    directory: Path, server: str, authority: str, credentials: dict[str, str], namespace: str
) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "ca.crt").write_text(authority)
    cluster = {"server": server, "certificate-authority": str(directory / "ca.crt")}
    context = {"cluster": "lab", "user": "lab", "namespace": namespace}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": credentials}],
        "contexts": [{"name": "lab", "context": context}],
    }
    file = directory / "kubeconfig"
    file.write_text(json.dumps(config, indent=2))
    return file

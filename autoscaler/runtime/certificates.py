"""Loads a server's certificates from a directory, and notices when they are renewed."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from autoscaler.runtime import expiry
from autoscaler.runtime.address import StartupError
from autoscaler.runtime.log import Logger

log = Logger("certificates")


@dataclass(frozen=True)
class Bundle:
    """The contents of the certificate files, and a server context made from them."""

    certificate: bytes
    key: bytes
    client_ca: bytes | None
    context: ssl.SSLContext


class CertificateDirectory:
    """A directory with tls.crt, tls.key and, for mutual TLS, ca.crt."""

    def __init__(self, path: Path, flag: str, mutual: bool) -> None:
        self._files = [path / name for name in ("tls.crt", "tls.key", "ca.crt")[: 2 + mutual]]
        self._last_error: str | None = None
        try:
            self._bundle = self._load(self._read())
        except OSError as error:
            needed = ", ".join(file.name for file in self._files)
            raise StartupError(
                f"{flag}: cannot load the certificates in {path} ({error}): "
                f"it must hold {needed}, in PEM form"
            ) from error

    def current(self) -> Bundle:
        """Return the certificates for a handshake, loading them again if the files changed.

        While a renewal is half written, the last good ones stay in use.
        """
        loaded = self._bundle
        try:
            contents = self._read()
            if contents != [loaded.certificate, loaded.key, loaded.client_ca][: len(contents)]:
                self._bundle, self._last_error = self._load(contents), None
                log.info("loaded renewed certificates", directory=self._files[0].parent)
        except OSError as error:
            if self._last_error != str(error):
                self._last_error = str(error)
                log.warning("keeping the old certificates", cause=self._last_error)
        return self._bundle

    def expiry(self) -> float:
        """Return the earliest expiry in the chain that is being served, as a Unix time."""
        return expiry.of_chain(self.current().certificate)

    def _read(self) -> list[bytes]:
        return [file.read_bytes() for file in self._files]

    def _load(self, contents: list[bytes]) -> Bundle:
        certificate, key, *client_ca = contents
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._files[0], self._files[1], password=lambda: b"")
        if client_ca:
            context.load_verify_locations(self._files[2])
        return Bundle(certificate, key, next(iter(client_ca), None), context)

"""Parses the addresses that servers listen on."""

import ipaddress
from dataclasses import dataclass
from typing import Self


class StartupError(Exception):
    """The process cannot start as it was asked to. The message says what to change."""


@dataclass(frozen=True)
class Address:
    """A host and port to listen on. An empty host means every interface."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read HOST:PORT, or raise a ValueError that shows the right form."""
        host, colon, port = text.rpartition(":")
        if not (colon and port.isascii() and port.isdigit() and int(port) < 65536):
            raise ValueError(f"{text!r} is not an address: write HOST:PORT, such as 127.0.0.1:8080")
        return cls(host.strip("[]"), int(port))

    @property
    def loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        host = self.host or "::"
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

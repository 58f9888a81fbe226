"""Runs the real `homelab-autoscaler run` as a child process."""

import sys
from collections.abc import Sequence
from pathlib import Path

import aiohttp

from autoscaler.lab import HOST
from autoscaler.lab.controlplane import ControlPlane
from autoscaler.lab.processes import Process


class Operator:
    """One replica of the operator, on free loopback ports. `flags` apply at each `start`."""

    process: Process

    def __init__(self, plane: ControlPlane, namespace: str, kubeconfig: Path, name: str) -> None:
        self._sandbox = plane.sandbox
        self._name = name
        self.grpc_address, self.probe_address, self.metrics_address, self.webhook_address = (
            f"{HOST}:{plane.sandbox.free_port()}" for _ in range(4)
        )
        self.webhook_certificates = plane.authority.issue(f"{name}-webhook")
        self.command: Sequence[object] = (sys.executable, "-m", "autoscaler")
        self.environment: dict[str, str] | None = None
        self.flags = [
            f"--kubeconfig={kubeconfig}",
            f"--namespace={namespace}",
            f"--grpc-server-address={self.grpc_address}",
            f"--webhook-bind-address={self.webhook_address}",
            f"--webhook-cert-dir={self.webhook_certificates}",
            f"--health-probe-bind-address={self.probe_address}",
            f"--metrics-bind-address={self.metrics_address}",
        ]

    async def start(self, wait: bool = True) -> None:
        command = [*self.command, "run", *self.flags]
        self.process = await self._sandbox.start(self._name, command, self.environment)
        if wait:
            await self.process.until(self.ready)

    async def close(self) -> None:
        if hasattr(self, "process"):
            await self.process.kill()

    async def ready(self) -> bool:
        try:
            status, _ = await self.fetch(self.probe_address, "/readyz")
        except aiohttp.ClientError:
            return False
        return status == 200

    @staticmethod
    async def fetch(address: str, path: str) -> tuple[int, str]:
        """Send a GET over plain HTTP, and return the status and the body."""
        async with aiohttp.request("GET", f"http://{address}{path}") as response:
            return response.status, await response.text()

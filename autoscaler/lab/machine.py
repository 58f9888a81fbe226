"""A simulated machine: a BMC, a power supply, and a kubelet that acts only while it is on."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from autoscaler.kube.client import Client
from autoscaler.lab.bmc import Bmc
from autoscaler.lab.controlplane import ControlPlane
from autoscaler.lab.kubelet import Hardware, Kubelet


@dataclass(frozen=True)
class Stop:
    """What a machine that was on was really doing when its BMC was told to stop it."""

    at: datetime
    on_since: datetime
    has_reported: bool
    """Whether a kubelet has reached the API server since `on_since`."""
    workloads: frozenset[str]


class Machine:
    """A machine that is switched through its `bmc`, or directly by a test."""

    def __init__(self, plane: ControlPlane, client: Client, name: str, hardware: Hardware) -> None:
        self.name = name
        self.hardware = hardware
        self.client = client
        self.bmc = Bmc(self)
        self.commands: list[str] = []
        """Every power command that the BMC has received."""
        self.stops: list[Stop] = []
        self.boots = 0
        self.on_since = datetime.now(UTC)
        """When the machine was last switched on."""
        self.kubelet: Kubelet | None = None
        self._other_system = False
        self._last_kubelet: Kubelet | None = None
        self._plane = plane
        self._power: asyncio.Task[None] | None = None
        self._power_tasks: list[asyncio.Task[None]] = []
        self._soft_off = asyncio.Event()
        self._suspended: Kubelet | None = None

    @classmethod
    @asynccontextmanager
    async def open(cls, plane: ControlPlane, name: str, hardware: Hardware) -> AsyncIterator[Self]:
        identity = plane.authority.kubeconfig(plane.url, f"system:node:{name}", "system:nodes")
        async with Client.connect(identity) as client:
            machine = cls(plane, client, name, hardware)
            try:
                yield machine
            finally:
                machine.bmc.close()
                machine.cut_power()
                for outcome in await asyncio.gather(*machine._power_tasks, return_exceptions=True):
                    if isinstance(outcome, Exception):
                        raise outcome

    @property
    def powered(self) -> bool:
        return self._power is not None and not self._power.done()

    def command(self, verb: str) -> None:
        """Record and carry out a power verb from the BMC."""
        self.commands.append(verb)
        if self.powered and verb != "on":
            self._record_stop()
        if verb in ("off", "cycle", "reset"):
            self.cut_power()
        if verb in ("on", "cycle", "reset"):
            self.switch_on()
        if verb == "soft":
            if self.hardware.soft_offs_to_ignore:
                self.hardware.soft_offs_to_ignore -= 1
            else:
                self.shut_down()

    def _record_stop(self) -> None:
        kubelet = self._last_kubelet
        reported = kubelet is not None and kubelet.has_reported
        workloads = frozenset(kubelet.workloads if kubelet else ())
        self.stops.append(Stop(datetime.now(UTC), self.on_since, reported, workloads))

    def switch_on(self, other_system: bool = False) -> None:
        """Boot or resume. Like a real machine, one that is still shutting down ignores this.

        With `other_system` it boots one that has no kubelet, and that obeys a soft-off.
        """
        if not self.powered:
            self.on_since = datetime.now(UTC)
            self._other_system, self._last_kubelet = other_system, None
            if self._suspended is None:
                self.boots += 1
            self._soft_off = asyncio.Event()
            self._power = asyncio.create_task(self._run_powered(self._soft_off))
            self._power_tasks.append(self._power)

    def shut_down(self) -> None:
        """Begin a graceful shutdown. Early in the boot, before the kubelet runs, it is ignored."""
        if self.kubelet or self._other_system:
            self._soft_off.set()

    def cut_power(self) -> None:
        if self._power:
            self._power.cancel()
        self._power = self.kubelet = self._suspended = None

    async def leave_record(self) -> None:
        """Create the Node, as if the machine had once run and had long been off."""
        await self._new_kubelet().leave_record()

    def _new_kubelet(self) -> Kubelet:
        return Kubelet(self.client, self._plane.sandbox, self.name, self.hardware)

    async def _run_powered(self, soft_off: asyncio.Event) -> None:
        """Play one powered period: boot, run the kubelet until a soft-off, and shut down."""
        await asyncio.sleep(self.hardware.boot_seconds)
        if self._other_system:
            await soft_off.wait()
            return
        if not self.hardware.boots:
            await asyncio.Future()  # stuck in the firmware, until the power is cut
        self.kubelet = self._last_kubelet = kubelet = self._suspended or self._new_kubelet()
        start = kubelet.resume if self._suspended else kubelet.run
        self._suspended = None
        async with asyncio.TaskGroup() as tasks:
            running = tasks.create_task(start())
            await soft_off.wait()
            running.cancel()
        self.kubelet = None
        if self.hardware.suspends:
            self._suspended = kubelet
        else:
            await kubelet.say_goodbye()
        await asyncio.sleep(self.hardware.shutdown_seconds)

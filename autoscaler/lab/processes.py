"""The lab's scratch directory, ports and child processes. None of them outlives it."""

import asyncio
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Self

from autoscaler.lab import HOST, LabError, until

# Below the kernel's ephemeral range, where an outgoing connection could take the port first.
_PORTS = (20000, 32000)


class Process:
    """A child process in a process group of its own, with its output in the file `log`."""

    def __init__(self, name: str, child: asyncio.subprocess.Process, log: Path) -> None:
        self.name = name
        self.log = log
        self._child = child

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.returncode is None

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def signal(self, number: int) -> None:
        """Send a signal to the whole process group, if the process still runs."""
        if self.running:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, number)

    async def wait(self) -> int:
        return await self._child.wait()

    async def kill(self) -> int:
        self.signal(signal.SIGKILL)
        return await self.wait()

    async def stop(self, grace: float = 10) -> int:
        """Send SIGTERM, and SIGKILL after `grace` seconds. Return the exit code."""
        self.signal(signal.SIGTERM)
        with suppress(TimeoutError):
            return await asyncio.wait_for(self.wait(), grace)
        return await self.kill()

    def check(self) -> None:
        """Raise a LabError with the end of the log, if the process has exited."""
        if not self.running:
            tail = "\n".join(self.output().splitlines()[-15:])
            raise LabError(f"{self.name} exited with {self._child.returncode}:\n{tail}")

    async def until(self, ready: Callable[[], Awaitable[bool]], seconds: float = 120) -> None:
        """Wait until `ready` is true, and fail at once if the process exits."""

        async def probe() -> bool:
            self.check()
            return await ready()

        await until(probe, f"{self.name} to be ready", seconds)


class Sandbox:
    """A temporary directory with the ports and processes that belong to it."""

    def __init__(self, directory: Path, reaper: "subprocess.Popen[str]") -> None:
        self.directory = directory
        self._reaper = reaper
        self._children: dict[Process, asyncio.Task[None]] = {}
        self._reservations: list[socket.socket] = []

    @classmethod
    @asynccontextmanager
    async def open(cls) -> AsyncIterator[Self]:
        directory = Path(tempfile.mkdtemp(prefix="homelab-lab-"))
        command = [sys.executable, "-I", str(Path(__file__).with_name("reaper.py")), str(directory)]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, text=True, bufsize=1, start_new_session=True
        ) as reaper:
            sandbox = cls(directory, reaper)
            try:
                yield sandbox
            finally:
                for process in sandbox._children:
                    process.signal(signal.SIGKILL)
                await asyncio.gather(*sandbox._children.values())
                for reservation in sandbox._reservations:
                    reservation.close()

    def free_port(self) -> int:
        """Return a free TCP port. We bind its UDP twin, which keeps other labs off it."""
        for _ in range(1000):
            port = random.SystemRandom().randrange(*_PORTS)
            reservation = socket.socket(type=socket.SOCK_DGRAM)
            try:
                reservation.bind((HOST, port))
                with socket.socket() as trial:
                    trial.bind((HOST, port))
            except OSError:
                reservation.close()
            else:
                self._reservations.append(reservation)
                return port
        raise LabError(f"found no free port on {HOST} between {_PORTS[0]} and {_PORTS[1]}")

    async def start(
        self, name: str, command: Sequence[object], environment: Mapping[str, str] | None = None
    ) -> Process:
        """Run a program in a process group of its own, with its output added to `name`.log."""
        log = self.directory / f"{name}.log"
        with log.open("ab") as output:
            child = await asyncio.create_subprocess_exec(
                *map(str, command),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                cwd=self.directory,
                start_new_session=True,
            )
        self._tell_reaper(f"+{child.pid}")
        process = Process(name, child, log)
        self._children[process] = asyncio.create_task(self._reap(process))
        return process

    async def _reap(self, process: Process) -> None:
        """Wait for the process to exit, then kill the rest of its group and forget it."""
        await process.wait()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # whatever it left behind
        self._tell_reaper(f"-{process.pid}")
        del self._children[process]

    def _tell_reaper(self, line: str) -> None:
        print(line, file=self._reaper.stdin)

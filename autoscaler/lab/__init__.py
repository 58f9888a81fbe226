"""A real control plane and simulated machines, all on loopback, for the demo and the tests."""

import asyncio
import inspect
import time
from collections.abc import Callable
from typing import Any

HOST = "127.0.0.1"


class LabError(Exception):
    """The lab could not do what was asked. The message says why."""


async def until(probe: Callable[[], Any], what: str, seconds: float = 60) -> Any:
    """Poll a function or coroutine function, and return its first true result.

    After `seconds`, raise a LabError that names `what` was awaited.
    """
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        result = probe()
        if value := await result if inspect.isawaitable(result) else result:
            return value
        await asyncio.sleep(0.1)
    raise LabError(f"waited {seconds:.0f}s in vain for {what}")

"""How a fault waits, undoes itself, or finds nothing to act on."""

import asyncio
import math
from contextlib import contextmanager


class NoTargetError(Exception):
    """The fault found nothing to act on, such as no running machine to crash."""


def skip_if(condition):
    if condition:
        raise NoTargetError


async def pause(world, shortest, longest):
    """Wait for a time in this range, of which every order of magnitude is as likely."""
    await asyncio.sleep(math.exp(world.random.uniform(math.log(shortest), math.log(longest))))


async def api_is_up(world):
    while not world.api.up:
        await asyncio.sleep(5)


@contextmanager
def changed(owner, **values):
    """Set these attributes while the block runs. A value that was so already is left alone."""
    before = {name: getattr(owner, name) for name in values if getattr(owner, name) != values[name]}
    for name in before:
        setattr(owner, name, values[name])
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)


@contextmanager
def listed(items, item):
    """Keep the item in the list while the block runs, unless someone takes it out."""
    items.append(item)
    try:
        yield
    finally:
        if item in items:
            items.remove(item)

"""The faults of the operator's replicas, of cluster-autoscaler, and of anyone's clock."""

from contextlib import contextmanager, suppress

from autoscaler.provider.generated import externalgrpc_pb2 as pb
from tests.simulator.cluster_autoscaler import CallFailedError
from tests.simulator.faults.helpers import changed, pause, skip_if

_STEPS = (5, 45, 600, 2 * 3600, 3 * 24 * 3600)


def _victim(world):
    """Return a replica that is alive. The leader is the likeliest."""
    alive = [replica for replica in world.replicas if replica.alive]
    leaders = [replica for replica in alive if replica.leads]
    skip_if(not alive)
    return world.random.choice(alive + 2 * leaders)


@contextmanager
def _disturbing(replica, switch):
    switch(True)
    try:
        yield
    finally:
        switch(False)
        replica.note_disturbance()


async def kill_operator(world, machine):
    replica = _victim(world)
    replica.kill()
    try:
        await pause(world, 1, 600)
    finally:
        replica.start()


async def replace_operator(world, machine):
    """A replica gives its Lease up, as in an upgrade."""
    replica = _victim(world)
    replica.stop()
    replica.start()


async def cut_connections(world, machine):
    replica = _victim(world)
    replica.client.cut()
    replica.note_disturbance()


async def api_unreachable(world, machine):
    replica = _victim(world)
    skip_if(replica.client.refusing)
    with _disturbing(replica, replica.client.refuse):
        await pause(world, 1, 300)


async def api_hangs(world, machine):
    replica = _victim(world)
    skip_if(replica.client.hanging)
    with _disturbing(replica, replica.client.hang):
        await pause(world, 1, 300)


async def watch_goes_silent(world, machine):
    replica = _victim(world)
    client, plural = replica.client, world.random.choice(("nodes", "pods", "jobs", "nodeclaims"))
    with _disturbing(replica, lambda silent: client.silence_watch(plural, silent)):
        await pause(world, 2, 60)


async def restart_autoscaler(world, machine):
    world.autoscaler.start()


async def autoscaler_gives_up(world, machine):
    """cluster-autoscaler has less patience with a boot than the operator."""
    with suppress(CallFailedError):
        group = world.group_of(machine.name)
        answer = await world.autoscaler.call("NodeGroupNodes", pb.NodeGroupNodesRequest(id=group))
        skip_if(not answer.instances)
        await world.autoscaler.give_up(group, [answer.instances[0].id], "unregistered")


async def _step(world, clock):
    """Step the clock, leave it wrong for a while, and step it back."""
    skip_if(clock.offset)
    with changed(clock, offset=world.random.choice(_STEPS) * world.random.choice((-1, 1))):
        world.note("a clock", f"is {clock.offset}s ahead")
        await pause(world, 60, 4 * 3600)
    world.note("a clock", "is right again")


async def step_operator_clock(world, machine):
    await _step(world, world.random.choice(world.replicas).clock)


async def step_autoscaler_clock(world, machine):
    await _step(world, world.autoscaler.clock)


async def step_control_plane_clock(world, machine):
    await _step(world, world.api.clock)


WEIGHTS = {
    kill_operator: 3,
    replace_operator: 1,
    cut_connections: 1,
    api_unreachable: 1,
    api_hangs: 1,
    watch_goes_silent: 2,
    restart_autoscaler: 1,
    autoscaler_gives_up: 1,
    step_operator_clock: 2,
    step_autoscaler_clock: 1,
    step_control_plane_clock: 1,
}

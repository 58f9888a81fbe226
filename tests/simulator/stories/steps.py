"""The openings and questions that the stories share. Their machine is w1, unless they name one."""

from datetime import timedelta

from autoscaler.api import keys
from autoscaler.api.reasons import ConditionType
from autoscaler.api.scalars import format_time
from autoscaler.kube.errors import ApiError
from tests.simulator.faults.cluster import back_up
from tests.simulator.kubernetes import facts
from tests.simulator.table import key_of

MINUTE, HOUR = 60, 3600
BARE_PLUG = "plug state ssh cut"
METERED_PLUG = "plug state meter ssh cut"
OWN_PODS = "own-startup own-shutdown"
QUOTA = "exceeded quota: jobs, requested: count/jobs.batch=1"
BUDGET = "Cannot evict pod as it would violate the pod's disruption budget."


# Openings. Each starts the operator, and returns the machine with no commands on record.


def idle(world, wiring="ipmi", **spec):
    """Return a machine that is in service, and runs no pod."""
    machine = world.add("w1", wiring, on=True, **spec)
    world.start()
    world.in_service("w1")
    return machine


def busy(world, wiring="ipmi", volume=False, **spec):
    """Return a machine that runs the pod `web`."""
    machine = idle(world, wiring, **spec)
    world.run_pod("web", on="w1", volume=volume)
    return machine


def sleeper(world, wiring="ipmi", **spec):
    """Return a machine that the operator has put to sleep."""
    machine = idle(world, wiring, **spec)
    world.put_to_sleep("w1")
    world.run(11 * MINUTE)
    machine.commands.clear()
    return machine


def stranger(world, wiring="ipmi", **spec):
    """Return a machine that is off, and has never joined the cluster."""
    machine = world.add("w1", wiring, **spec)
    world.start()
    return machine


def lost(world, wiring="ipmi", **spec):
    """Return a machine that still runs the pod `web`, but has been without a network for long."""
    machine = busy(world, wiring, **spec)
    machine.set_online(False)
    assert ending(world).state.reason == "MachineGone"
    world.run(MINUTE)
    return machine


# Things that happen.


def from_now(world, seconds):
    return format_time(world.clock() + timedelta(seconds=seconds))


def patch_claim(world, **patch):
    world.api.claims.patch((world.namespace, world.claim("w1").name), patch)


def patch_node(world, name="w1", **patch):
    world.api.nodes.patch(("", name), patch)


def start_by_hand(machine, **options):
    machine.set_relay(True, **options)
    machine.switch_on(**options)


def restart_operator(world, after=5):
    (operator,) = world.replicas
    operator.kill()
    world.run(after)
    operator.start()


def refuse(table, verb, status, message, applies=lambda obj: True):
    """Have the API server refuse these requests. Return a function that ends the refusals."""

    def review(asked, obj):
        if asked == verb and applies(obj):
            raise ApiError(status, message)

    table.admission.append(review)
    return lambda: table.admission.remove(review)


def add_guard(world):
    """Give the machine a Ceph OSD, which a guard holds it for. `delete_pod("osd")` ends that."""
    world.add_pod("osd", "w1", labels={"app": "rook-ceph-osd"}, schedulerName="none")


def restore(world, backup=None, operator_first=False):
    """Lose all our objects, and bring them back with new uids and no status, claims first."""
    present = back_up(world)
    (operator,) = world.replicas
    operator.kill()
    world.run(1)
    world.judge.restoring = True
    for table in present:
        for obj in table:
            table.wipe(obj)
    if operator_first:
        operator.start()
    world.run(MINUTE)
    for table, objects in (backup or present).items():
        for obj in objects:
            world.judge.restore(table, obj)
        world.run(5)
    world.judge.restoring = False
    operator.start()


def forget_power(world):
    """Restart the operator on a slot's status as release 0.1.0 wrote it, with no `power`."""
    (operator,) = world.replicas
    operator.kill()
    world.run(1)
    slot = world.api.slots.get("w1", world.namespace)
    world.api.slots.patch(key_of(slot), {"status": {"power": None}}, "status")
    operator.start()
    world.run(MINUTE)


# Waits.


def ending(world, name=None, **options):
    """Wait until the claim of this name, or else the newest, has ended. Return it as it then is."""
    name = name or world.claim("w1").name

    def has_ended():
        claim = world.api.claims.get(name, world.namespace)
        return claim.get("status", {}).get("phase") in ("failed", "completed")

    world.until(has_ended, f"claim {name} to end", **options)
    ended = next(claim for claim in world.claims("w1") if claim.name == name)
    world.run(1)  # Until the slot's status has caught up, it would still pass for in service.
    return ended


def status_has(world, field, present=True, **options):
    """Wait until the slot's status has this field, or lacks it. Return the seconds that it took."""

    def is_so():
        return (field in world.api.slots.get("w1", world.namespace)["status"]) is present

    return world.until(is_so, f"status.{field}", **options)


def gets(world, command, **options):
    """Wait until the machine has got this command. Return the seconds that this took."""
    return world.until(lambda: command in world.machines["w1"].commands, command, **options)


def falls_silent(world):
    """Wait until Kubernetes has noticed that the kubelet is silent."""
    world.until(lambda: facts.readiness(world.api.nodes.get("w1")) == "Unknown", "the silence")


def pod_is_waiting(world, type_):
    """Wait until a power pod of this type has a node, and has met its stall."""
    world.until(lambda: not world.stalls["w1"], f"the {type_} pod to stall")
    world.run(5)
    assert world.jobs("w1", type_)


# Questions.


def status(world):
    return world.slot("w1").status


def power(world):
    """Return the state and the source in the slot's `status.power`."""
    return status(world).power.state, status(world).power.source


def condition(world, type_=ConditionType.READY):
    return status(world).condition(type_)


def is_fenced(world):
    return facts.has_taint(world.api.nodes.get("w1"), keys.OUT_OF_SERVICE)


def is_cordoned(world):
    return bool(world.node("w1").spec.unschedulable)

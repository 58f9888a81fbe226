"""The faults of machines, of their hardware and network, and of the people who use them."""

from tests.simulator.faults.helpers import changed, pause, skip_if
from tests.simulator.machine import PERSON, State, System

_WITHIN_CUT_DELAY_SECONDS = 295


def _start_by_hand(machine, system=System.CLUSTER):
    machine.set_relay(True, PERSON, system)
    machine.switch_on(PERSON, system)


def _reset_if_hung(machine):
    if machine.state is State.HUNG:
        machine.cut()
        machine.switch_on()


async def crash_machine(world, machine):
    skip_if(not machine.is_on)
    machine.cut()


async def hang_machine(world, machine):
    skip_if(machine.state is not State.RUNNING)
    machine.hang()
    try:
        await pause(world, 120, 3600)
    finally:
        _reset_if_hung(machine)


async def partition(world, machine):
    skip_if(not machine.online)
    machine.set_online(False)
    try:
        # Most partitions of a busy machine outlast both lostAfter and the deadline of a wake.
        await pause(world, 900 if machine.workloads else 20, 3600)
    finally:
        machine.set_online(True)


async def stop_kubelet(world, machine):
    skip_if(not machine.kubelet.running or machine.state is not State.RUNNING)
    machine.kubelet.stop()
    machine.boot.system = System.NO_KUBELET
    await _run_without_kubelet(world, machine)


async def _run_without_kubelet(world, machine):
    boot_id = machine.boot.id
    try:
        await pause(world, 60, 3600)
    finally:
        if machine.boot.id == boot_id:
            machine.boot.system = System.CLUSTER
            machine.kubelet.restart()


async def press_button(world, machine):
    """A person starts the machine."""
    skip_if(machine.is_on)
    _start_by_hand(machine)


async def start_without_kubelet(world, machine):
    skip_if(machine.state is not State.OFF)
    _start_by_hand(machine, System.NO_KUBELET)
    if machine.is_on:
        await _run_without_kubelet(world, machine)


async def use_another_system(world, machine):
    """A person starts or reboots the machine into another system, and later leaves it."""
    skip_if(machine.state not in (State.OFF, State.RUNNING))
    if machine.is_on:
        machine.shut_down(then=System.OTHER)
    else:
        _start_by_hand(machine, System.OTHER)
    try:
        await pause(world, 600, 5400)
    finally:
        machine.next_system = None
        if machine.boot and machine.boot.system is System.OTHER:
            if machine.state is State.RUNNING:
                machine.shut_down(then=world.random.choice((None, System.CLUSTER)))
            else:
                machine.boot.system = System.CLUSTER


async def shut_down_by_hand(world, machine):
    skip_if(machine.state is not State.RUNNING)
    machine.shut_down()


async def reboot_by_hand(world, machine):
    skip_if(machine.state is not State.RUNNING)
    machine.shut_down(then=System.CLUSTER)


async def suspend_by_hand(world, machine):
    skip_if(machine.state is not State.RUNNING or machine.wiring.starter != "wol")
    machine.suspend()


async def stick_in_firmware(world, machine):
    try:
        with changed(machine, sticks_in_firmware=True):
            await pause(world, 300, 3600)
    finally:
        machine.leave_firmware()


async def shut_down_slowly(world, machine):
    wiring = machine.wiring
    cut_needs_meter = wiring.cutter is None or (wiring.cutter == "plug" and "meter" in wiring)
    seconds = world.random.uniform(100, 900 if cut_needs_meter else _WITHIN_CUT_DELAY_SECONDS)
    skip_if(machine.stop_seconds >= 100)
    with changed(machine, stop_seconds=seconds):
        await pause(world, 900, 3600)


async def hang_in_shutdown(world, machine):
    try:
        with changed(machine, hangs_in_shutdown=True):
            await pause(world, 900, 3600)
    finally:
        _reset_if_hung(machine)


async def reboot_when_shut_down(world, machine):
    with changed(machine, reboots_when_shut_down=True):
        await pause(world, 900, 4 * 3600)


async def detach_slowly(world, machine):
    skip_if(machine.detach_seconds >= 30)
    with changed(machine, detach_seconds=world.random.uniform(30, 240)):
        await pause(world, 900, 3600)


async def _count_down(world, machine, counter, *choices):
    setattr(machine, counter, world.random.choice(choices))
    try:
        await pause(world, 900, 3600)
    finally:
        setattr(machine, counter, 0)


async def ignore_soft_off(world, machine):
    await _count_down(world, machine, "soft_offs_to_ignore", 1, 3)


async def veto_shutdown(world, machine):
    skip_if(machine.wiring.stopper not in ("ssh", "own-shutdown"))
    await _count_down(world, machine, "shutdowns_to_veto", 1)


async def lose_packets(world, machine):
    skip_if(machine.wiring.starter != "wol")
    await _count_down(world, machine, "packets_to_lose", 1, 3)


async def lose_answer(world, machine):
    """A BMC, plug or KVM carries a command out, and its answer is lost."""
    await _count_down(world, machine, "answers_to_lose", 1)


async def hardware_unreachable(world, machine):
    with changed(machine, reachable=False):
        await pause(world, 10, 1200)


WEIGHTS = {
    crash_machine: 3,
    hang_machine: 1,
    partition: 5,
    stop_kubelet: 1,
    press_button: 8,
    start_without_kubelet: 3,
    use_another_system: 3,
    shut_down_by_hand: 2,
    reboot_by_hand: 2,
    suspend_by_hand: 2,
    stick_in_firmware: 1,
    shut_down_slowly: 4,
    hang_in_shutdown: 1,
    reboot_when_shut_down: 1,
    detach_slowly: 2,
    ignore_soft_off: 2,
    veto_shutdown: 1,
    lose_packets: 2,
    lose_answer: 2,
    hardware_unreachable: 2,
}

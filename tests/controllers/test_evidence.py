"""A machine is switched off only on evidence, and a silent kubelet is none."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import Node, Pod
from autoscaler.api.scalars import format_time
from autoscaler.api.slot import Slot
from autoscaler.lab import HOST, manifests
from autoscaler.lab.kubelet import Hardware
from autoscaler.lab.pods import PodRunner


def ipmi(machine):
    return {"ipmi": manifests.ipmi(machine), "allowPowerCut": True}


def on_pod(machine):
    return manifests.power_pod(machine, True)


def off_pod(machine):
    return manifests.power_pod(machine, False)


def pinned(name):
    return manifests.workload(f"on-{name}", nodeSelector={keys.HOSTNAME: name})


async def power_of(lab, slot):
    power = (await lab.status(slot)).power
    return power.state, power.source


async def miss_deadline(lab, claim):
    """Have a claim's boot time out, and return the claim once it is done with the machine."""
    await lab.sees(Claim, claim, lambda latest: latest.state.reason == "WaitingForKubelet")
    await lab.patch(Claim, claim, {"spec": {"deadlineAt": "2020-01-01T00:00:00Z"}})
    ended = await lab.sees(Claim, claim, lambda latest: latest.final and not latest.has_finalizer)
    assert ended.state.reason == "BootTimeout"
    return ended


async def test_a_busy_machine_that_loses_its_network_is_woken_and_never_shut_down(lab):
    machines = [await lab.add("pods", "running"), await lab.add("driver", "running", power=ipmi)]
    await lab.apply(pinned("pods"), pinned("driver"))
    await lab.start(lostAfter="1s", shutdownTimeout="1s")
    await lab.runs("on-pods", "on-driver")
    until = format_time(datetime.now(UTC) + timedelta(hours=1))
    for machine in machines:
        await lab.patch(Claim, f"{machine.name}-1", {"spec": {"holdUntil": until}})
        machine.kubelet.connected = False

    pods, driver = [await miss_deadline(lab, f"{machine.name}-2") for machine in machines]
    assert (await lab.jobs("shutdown"), lab.commands()) == ([], {"pods": ["on"]})
    assert "not known to be off beforehand, so it is left alone" in pods.message
    assert "it was on before we asked for it, so it is left alone" in driver.message
    assert await power_of(lab, "pods") == ("unknown", "silence")
    assert await power_of(lab, "driver") == ("on", "ipmi")

    for machine in machines:
        machine.kubelet.connected = True
    await lab.in_service("pods", "driver")
    assert [(m.boots, m.kubelet.workloads) for m in machines] == [
        (1, {"on-pods"}),
        (1, {"on-driver"}),
    ]


async def test_a_wake_looks_first_and_only_a_machine_that_was_off_is_shut_down_again(lab):
    own_pods = {"startupPodSpec": on_pod, "shutdownPodSpec": off_pod}
    for name, spec in (("driver", {}), ("pods", own_pods)):
        (await lab.add(name, power=ipmi, **spec)).switch_on(other_system=True)
    await lab.add(
        "stuck",
        hardware=Hardware(boots=False),
        power=lambda machine: {"ipmi": manifests.ipmi(machine)},
        **own_pods,
    )
    await lab.start(shutdownTimeout="1s")
    names = ("driver", "pods", "stuck")
    for name in names:
        await lab.wake(name)
    for name in names:
        await miss_deadline(lab, f"wake-{name}")

    assert lab.commands() == {"stuck": ["on", "soft"]}
    for type_, slots in (("status", ["pods", "stuck"]), ("startup", ["driver", "stuck"])):
        assert sorted({job.labels[keys.JOB_SLOT] for job in await lab.jobs(type_)}) == slots
    for name in ("driver", "pods"):
        assert await power_of(lab, name) == ("on", "ipmi")
        assert "it is on, but no kubelet reports" in await lab.says(name, "BootTimeout")

    # What stays on record is the cause, and not the last thing that the claim waited for.
    for text in (await lab.says("stuck", "BootTimeout"), await lab.cli("why", "stuck")):
        assert "the kubelet of stuck was not back by" in text
        assert "can still run" not in text


@asynccontextmanager
async def metered_plug(machine):
    """Serve a plug whose relay is on. Yield its settings, and each switch with the watts then."""
    switches, relay = [], "on"

    async def serve(reader, writer):
        nonlocal relay
        path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode().removeprefix("/")
        watts = 45 if machine.powered else 0.6 if relay == "on" else 0
        if path in ("on", "off"):
            switches.append((path, watts))
            if path != relay:
                machine.switch_on() if path == "on" else machine.cut_power()
            relay = path
        body = str(watts) if path == "meter" else relay
        head = f"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {len(body)}"
        writer.write(f"{head}\r\n\r\n{body}".encode())
        writer.close()

    async with await asyncio.start_server(serve, HOST, 0) as server:
        url = f"http://{HOST}:{server.sockets[0].getsockname()[1]}"
        http = {
            "startup": {"url": f"{url}/on"},
            "cut": {"url": f"{url}/off"},
            "state": {"url": f"{url}/state", "onValue": "on", "offValue": "off"},
            "meter": {"url": f"{url}/meter", "offBelowWatts": 5},
        }
        yield {"http": http, "allowPowerCut": True}, switches


async def test_a_plugs_meter_holds_the_cut_back_and_has_a_halted_machine_cycled(lab):
    slow = await lab.site.add_running("slow", Hardware(shutdown_seconds=20))
    halted = await lab.site.add_sleeping("halted")
    async with (
        metered_plug(slow) as (slow_plug, slow_switches),
        metered_plug(halted) as (halted_plug, halted_switches),
    ):
        for machine, plug in ((slow, slow_plug), (halted, halted_plug)):
            slot = manifests.slot(machine, "pool", power=plug, shutdownPodSpec=off_pod(machine))
            await lab.apply(slot)
        await lab.start()
        await lab.release("slow")
        await lab.wake("halted")

        await lab.event("slow", "CuttingPower")
        assert (slow.powered, slow_switches) == (True, [])
        await lab.asleep("slow")
        assert slow_switches == [("off", 0.6)]
        assert (await lab.status("slow")).power.read_off

        await lab.in_service("halted")
        assert halted_switches == [("off", 0.6), ("on", 0)]


async def test_a_stalled_startup_pod_is_gone_before_a_machine_started_by_hand_takes_pods(lab):
    def toggle(machine):
        """On a running machine this is a press of the button. It stalls for want of its Secret."""
        pod = off_pod(machine)
        pod["env"][0]["valueFrom"]["secretKeyRef"]["name"] = "late"
        return pod

    machine = await lab.add("w1", startupPodSpec=toggle)
    await lab.start()
    await lab.wake("w1")
    await lab.event("w1", "PowerPodBlocked")
    machine.switch_on()
    await lab.sees(Node, "w1", lambda node: not node.spec.unschedulable, "the gate to open")
    assert [pod.name for pod in await lab.all(Pod) if not pod.finished] == []

    await lab.apply({**manifests.BMC_SECRET, "metadata": {"name": "late"}}, pinned("w1"))
    await lab.runs("on-w1")
    await lab.equals(lambda: lab.jobs("startup"), [])
    await lab.in_service("w1")
    assert lab.commands() == {}


async def test_a_machine_that_reads_off_has_its_pods_freed_by_a_taint_that_goes_before_a_wake(lab):
    machines = [await lab.add("read", "running", power=ipmi), await lab.add("unread", "running")]
    await lab.apply(pinned("read"), pinned("unread"))
    await lab.start(lostAfter="1s")
    await lab.runs("on-read", "on-unread")
    # Only a kubelet takes a volume off this list, so the taint still has a reason after the pod.
    mounted = {"status": {"volumesInUse": ["kubernetes.io/csi/example.com^data"]}}
    await lab.client.patch(Node.resource.path(name="read") + "/status", mounted)
    for machine in machines:
        machine.cut_power()
        await lab.delete(Pod, f"on-{machine.name}")

    await lab.gone(Pod, "on-read")
    assert (await lab.node("read")).taint(keys.OUT_OF_SERVICE)
    assert await power_of(lab, "read") == ("off", "ipmi")
    await lab.wake("read")
    await lab.until(lambda: lab.jobs("startup"), "the startup Job")
    assert not (await lab.node("read")).taint(keys.OUT_OF_SERVICE)
    await lab.in_service("read")

    await lab.sees(Slot, "unread", lambda slot: slot.status.health == "lost")
    await lab.sees(Node, "unread", lambda node: keys.PARKED in node.annotations, "parking")
    assert not (await lab.node("unread")).taint(keys.OUT_OF_SERVICE)
    assert (await lab.get(Pod, "on-unread")).deleting


async def test_a_shutdown_that_is_announced_before_its_pod_shows_as_running_is_not_withdrawn(
    lab, monkeypatch
):
    post_status = PodRunner._post_status

    async def post_late(self, pod, phase, state):
        await asyncio.sleep(2 if phase == "Running" else 0)
        await post_status(self, pod, phase, state)

    monkeypatch.setattr(PodRunner, "_post_status", post_late)
    await lab.add("w1", "running")
    await lab.start()
    await lab.release("w1")
    await lab.asleep("w1")
    assert [job.deleting for job in await lab.jobs("shutdown")] == [False]
    assert await power_of(lab, "w1") == ("off", "release")

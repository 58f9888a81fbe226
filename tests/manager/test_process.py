"""`homelab-autoscaler run` as a process: probes, logs, signals, and mistakes in its flags."""

import json
import socket

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from autoscaler.lab import HOST
from autoscaler.provider.server import SERVICE
from tests.proxy import Relay


async def test_every_rpc_is_unavailable_while_the_caches_are_not_synced(lab):
    await lab.add("w1")
    operator, plane = lab.operator, lab.site.plane

    async def states():
        check = health_pb2_grpc.HealthStub(lab.channel).Check
        health = await check(health_pb2.HealthCheckRequest(), wait_for_ready=True)
        probes = [await operator.fetch(operator.probe_address, p) for p in ("/healthz", "/readyz")]
        return (health.ServingStatus.Name(health.status), *(status for status, _ in probes))

    async with Relay.open(plane) as relay:
        relay.refusing = True
        config = plane.authority.kubeconfig(relay.url, "relayed", "system:masters")
        operator.flags.append(f"--kubeconfig={config}")
        await operator.start(wait=False)
        for method in SERVICE.methods:
            code, message = await lab.refused(method.name)
            assert (code, "not synced" in message) == ("UNAVAILABLE", True)
        assert await states() == ("NOT_SERVING", 200, 503)

        relay.refusing = False
        await lab.equals(states, ("SERVING", 200, 200))
        assert await lab.metric("cache_fresh", 'resource="nodes"') == 1

        relay.refusing = True
        relay.cut()
        await lab.equals(states, ("NOT_SERVING", 200, 503))
        assert (await lab.refused("Refresh"))[0] == "UNAVAILABLE"
        assert await operator.process.stop() == 0


async def test_sigterm_in_mid_boot_stops_cleanly_and_the_next_process_carries_on(lab):
    machine = await lab.add("w1")
    lab.operator.flags.append("--log-format=json")
    await lab.start()
    await lab.refused("NodeGroupTargetSize", id='x\n{"level": "forged"}')
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=1)
    await lab.event("w1", "PowerJobCreated")
    assert await lab.operator.process.stop() == 0

    lines = [json.loads(line) for line in lab.operator.process.output().splitlines()]
    assert (lines[0]["msg"], lines[-1]["msg"]) == ("starting", "stopped")
    assert {line["level"] for line in lines} == {"INFO", "WARNING"}

    await lab.operator.start()
    await lab.in_service("w1")
    assert machine.commands == ["on"]


@pytest.mark.parametrize("flag", ["--grpc-server-address", "--metrics-bind-address"])
async def test_a_port_that_is_taken_is_named_with_its_flag(lab, flag):
    with socket.create_server((HOST, 0)) as taken:
        lab.operator.flags.append(f"{flag}={HOST}:{taken.getsockname()[1]}")
        await lab.operator.start(wait=False)
        assert await lab.operator.process.wait() == 1
    assert f"choose another {flag}" in lab.operator.process.output()


async def test_a_request_of_over_4_mib_is_refused_with_the_limit(lab):
    await lab.start()
    node = {"name": "w1", "annotations": {"example.com/big": "x" * 2**22}}
    code, details = await lab.refused("NodeGroupForNode", node=node)
    assert (code, str(2**22) in details) == ("RESOURCE_EXHAUSTED", True)

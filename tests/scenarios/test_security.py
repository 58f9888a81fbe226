"""Nobody else gets the switch, or the passwords."""

import json
import shutil

import grpc

from autoscaler.api.claim import Claim
from autoscaler.api.core import Event
from autoscaler.api.slot import Slot
from autoscaler.lab import manifests, standin
from autoscaler.lab.pki import Authority
from autoscaler.provider.generated import externalgrpc_pb2 as pb
from autoscaler.provider.generated.externalgrpc_pb2_grpc import CloudProviderStub
from tests.manifests import script, switch


async def answers(channel):
    async with channel:
        try:
            await CloudProviderStub(channel).NodeGroups(pb.NodeGroupsRequest(), timeout=30)
        except grpc.aio.AioRpcError as error:
            return error.code().name
    return "OK"


async def test_mutual_tls_admits_only_our_clients_and_follows_a_renewal(lab, tmp_path):
    address = lab.operator.grpc_address
    ours, theirs = Authority(tmp_path), Authority(tmp_path / "theirs")
    server, client, foreign = ours.issue("server"), ours.issue("client"), theirs.issue("client")
    shutil.copy(client / "ca.crt", foreign)  # it trusts us, so that only we can refuse
    await lab.add("w1")
    lab.operator.flags.append(f"--grpc-cert-dir={server}")
    await lab.start()

    anonymous = grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(ours.pem))
    for channel in (standin.channel(address), anonymous, standin.channel(address, foreign)):
        assert await answers(channel) == "UNAVAILABLE"
    assert await lab.metric("grpc_requests_total", 'code="OK",method="NodeGroups"') == 0
    assert await answers(standin.channel(address, client)) == "OK"

    renewed = Authority(tmp_path)
    renewed.issue("server")
    shutil.copy(server / "ca.crt", client)
    assert await answers(standin.channel(address, client)) == "UNAVAILABLE"
    await lab.autoscale(cert_dir=renewed.issue("client"))
    await lab.apply(manifests.workload("job"))
    await lab.runs("job")


async def test_a_certificate_directory_without_a_ca_stops_start_up(lab, tmp_path):
    server = Authority(tmp_path).issue("server")
    (server / "ca.crt").unlink()
    lab.operator.flags.append(f"--grpc-cert-dir={server}")
    await lab.operator.start(wait=False)
    assert await lab.operator.process.wait() == 1
    assert "must hold tls.crt, tls.key, ca.crt" in lab.operator.process.output()


async def test_the_rights_that_every_test_runs_with_include_no_secrets(lab):
    rights = await lab.kubectl("auth", "can-i", "--list", f"--as={lab.namespace}")
    assert ("nodeclaims" in rights, "secrets" in rights, "*" in rights.split()) == (
        True,
        False,
        False,
    )


async def test_no_argument_reaches_a_log_an_event_a_status_or_a_metric(lab):
    tattling = {
        "expression": "!has(object.spec.containers[0].args) "
        f"|| object.metadata.namespace != '{lab.namespace}'",
        "messageExpression": "'I refuse ' + object.spec.containers[0].args[0]",
    }
    trial = manifests.workload("trial")
    trial["spec"]["containers"][0]["args"] = ["x"]
    await lab.forbid("pods", tattling, trial)
    secret = {"env": [{"name": "TOKEN", "value": "hunter2"}]}
    await lab.add("quoted", startupPodSpec={**script("true"), "args": ["hunter2"]})
    await lab.add("fails", startupPodSpec={**script("echo hunter2; exit 1"), **secret})
    await lab.add("works", startupPodSpec=lambda m: switch(m, on=True, then="echo hunter2"))
    await lab.add("unreadable", startupPodSpec={**script("hunter2")})
    await lab.site.plane.edit_stored(
        f"infra.homecluster.dev/nodes/{lab.namespace}/unreadable",
        lambda stored: stored["spec"]["startupPodSpec"].update(command="hunter2"),
    )
    await lab.apply(manifests.group("pool"))
    lab.operator.flags.append("--log-level=debug")
    await lab.operator.start()
    await lab.call("NodeGroupIncreaseSize", id="pool", delta=3)
    assert "I refuse ***" in await lab.says("quoted", "PowerPodNotCreated")
    await lab.says("fails", "StartupFailed", "SetAside")
    await lab.in_service("works")

    async def listed(kind):
        return (await lab.client.get(kind.resource.path(lab.namespace)))["items"]

    shown = [
        [stored.get("status") for kind in (Slot, Claim) for stored in await listed(kind)],
        [e for e in await listed(Event) if e["source"].get("component") == "homelab-autoscaler"],
        await lab.operator.fetch(lab.operator.metrics_address, "/metrics"),
        str(await lab.call("NodeGroupNodes", id="pool")),
        lab.operator.process.output(),
    ]
    assert "spec.startupPodSpec.command" in shown[-1]
    assert "hunter2" not in json.dumps(shown)

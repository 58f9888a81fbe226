"""The chart's whole life on a real API server: its Jobs really run, with their own accounts."""

import base64
import json

import grpc
import pytest

from autoscaler.api import crd, keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import CRDS, Node, Pod
from autoscaler.api.slot import Slot
from autoscaler.install.certificates import AUTHORITY, CLIENT, SECRETS, SERVER, WEBHOOK, WEBHOOKS
from autoscaler.lab import manifests, standin
from autoscaler.lab.controlplane import ControlPlane
from autoscaler.lab.kubelet import Hardware
from autoscaler.lab.site import CONTROL_PLANE, Site
from autoscaler.provider.generated import externalgrpc_pb2 as pb
from autoscaler.provider.generated.externalgrpc_pb2_grpc import CloudProviderStub
from tests.chart.helm import AUTOSCALER, OPERATOR, RESTRICTED, Release, one, render
from tests.harness import Harness
from tests.manual import script, shell


@pytest.fixture
async def lab():
    """With no CRDs yet, in a namespace that enforces Pod Security `restricted`."""
    async with (
        ControlPlane.open(crds=False) as plane,
        Site.open(plane, "power") as site,
        Harness.open(site) as harness,
    ):
        await harness.kubectl("label", "ns/power", "pod-security.kubernetes.io/enforce=restricted")
        await harness.kubectl("label", f"node/{CONTROL_PLANE}", f"{keys.CONTROL_PLANE}=")
        yield harness


def restricted_pods(machine):
    return {
        f"{direction}PodSpec": {**manifests.power_pod(machine, on), "securityContext": RESTRICTED}
        for direction, on in (("startup", True), ("shutdown", False))
    }


async def secrets(lab):
    names = (AUTHORITY, SERVER, CLIENT, WEBHOOK)
    return {n: (await lab.client.get(SECRETS.path(lab.namespace, n)))["data"] for n in names}


async def bundles(lab):
    configurations = [await lab.client.get(resource.path(name=keys.APP)) for resource in WEBHOOKS]
    return {
        hook["clientConfig"].get("caBundle") for one in configurations for hook in one["webhooks"]
    }


async def refresh(lab, files, host):
    """Call as a client that has these files, and expects this host."""
    ca, key, certificate = (base64.b64decode(files[n]) for n in ("ca.crt", "tls.key", "tls.crt"))
    credentials = grpc.ssl_channel_credentials(ca, key, certificate)
    options = [("grpc.ssl_target_name_override", host), ("grpc.enable_http_proxy", 0)]
    async with grpc.aio.secure_channel(lab.operator.grpc_address, credentials, options) as channel:
        await CloudProviderStub(channel).Refresh(pb.RefreshRequest(), timeout=20)


async def test_install_a_cycle_a_cold_start_and_removal(lab):
    release = Release(lab)
    running = await lab.site.add_running("running")
    w1, w2 = [await lab.site.add_sleeping(name) for name in ("w1", "w2")]
    assert "PodSecurity" not in await release.install()
    for deployment in (OPERATOR, AUTOSCALER):
        assert (await release.pod(deployment)).spec["nodeName"] == CONTROL_PLANE

    # The operator, with what the chart gives it and no more.
    await release.run_operator()
    groupless = json.dumps(manifests.slot(w1, group=""))
    assert "must belong to a Group" in await lab.kubectl(
        "apply", "-f-", stdin=groupless, fails=True
    )
    new = await lab.site.add_machine("new", Hardware())
    labels = {"nodeLabels": {"example.com/rack": "a"}}
    await lab.apply(
        manifests.group("pool"),
        manifests.group("other", minSize=2),
        manifests.slot(running, "other", **restricted_pods(running), **labels),
        *(manifests.slot(m, "pool", **restricted_pods(m)) for m in (w1, w2)),
        manifests.slot(new, "other", **restricted_pods(new)),
    )
    await lab.settled()
    new.switch_on()
    await lab.in_service("new")
    assert keys.PARKED in next(node for node in lab.history if node.name == "new").annotations

    # Mutual TLS, under the name that cluster-autoscaler is given.
    held = await secrets(lab)
    config = one(await render(), "ConfigMap", AUTOSCALER)["data"]["provider.yaml"]
    host = config.split()[1].partition(":")[0]
    await refresh(lab, held[CLIENT], host)
    for impostor in (WEBHOOK, SERVER):
        with pytest.raises(grpc.aio.AioRpcError):
            await refresh(lab, held[impostor], host)

    # A whole cycle.
    certificates, real = await release.run_autoscaler()
    lab.channel = standin.channel(lab.operator.grpc_address, certificates)
    work = manifests.workload("work", nodeSelector={keys.NODE_GROUP: "pool"})
    work["spec"]["containers"][0]["securityContext"] = RESTRICTED
    await lab.apply(work)
    await lab.runs("work")
    await lab.delete(Pod, "work")
    await lab.until(lambda: not w1.powered, "w1 to be switched off")
    await lab.asleep("w1")
    assert lab.commands() == {"w1": ["on", "soft"]}
    for process in filter(None, (lab.operator.process, real)):
        assert "forbidden" not in process.output()
    await lab.scaler.stop()
    lab.scaler = None

    # Cold: with no webhook to answer, a Node joins, our pods are made, and a claim is taken.
    await lab.operator.process.stop()
    await lab.site.add_running("late")
    await lab.delete(Pod, (await release.pod(OPERATOR)).name)
    await release.pod(OPERATOR)
    await lab.wake("w2")
    await release.run_operator()
    await lab.in_service("w2")

    # Removal, with w1 asleep.
    await lab.operator.process.stop()
    before = {name: list(commands) for name, commands in lab.commands().items()}
    await release.helm("uninstall", keys.APP, "--wait", "--timeout=2m")
    assert {slot.name for slot in await lab.all(Slot)} == {"running", "new", "w1", "w2"}
    assert [claim.name for claim in await lab.all(Claim) if claim.has_finalizer] == []
    for node in await lab.all(Node):
        ours = [t.key for t in node.spec.taints if "node.kubernetes.io" not in t.key]
        assert (node.spec.unschedulable, set(ours) - {keys.CONTROL_PLANE}) == (False, set())
        assert not {keys.PARKED, keys.OWNER} & node.annotations.keys()
    assert (await lab.node("running")).labels["example.com/rack"] == "a"
    w1.switch_on()
    work["spec"]["nodeSelector"] = {keys.HOSTNAME: "w1"}
    await lab.apply(work)
    await lab.runs("work")
    assert lab.commands() == before


async def test_upgrades_keep_the_certificates_and_a_renewal_restarts_the_client(lab):
    release = Release(lab)
    await release.install()
    held, first = await secrets(lab), await release.pod(AUTOSCALER)
    assert await bundles(lab) == {held[AUTHORITY]["tls.crt"]}

    # An upgrade brings the CRDs up to date, and leaves the rest alone.
    slots = CRDS.path(name=crd.crd_name(Slot))
    await lab.client.patch(slots, {"spec": {"names": {"categories": None}}})
    await release.install({"operator": {"podAnnotations": {"example.com/a": "b"}}})
    assert (await lab.client.get(slots))["spec"]["names"]["categories"] == ["homelab"]
    assert (await secrets(lab), (await release.pod(AUTOSCALER)).name) == (held, first.name)

    # The CronJob replaces a damaged certificate.
    await lab.client.patch(SECRETS.path(lab.namespace, CLIENT), {"stringData": {"tls.crt": "?"}})
    await shell(script("install", "renew"), lab)
    await lab.kubectl("wait", "job/renew", "--for=condition=Complete", "--timeout=90s")
    renewed = await secrets(lab)
    assert [name for name in held if held[name] != renewed[name]] == [CLIENT]
    assert (await release.pod(AUTOSCALER)).name != first.name

    # Someone's own cluster-autoscaler, elsewhere.
    await lab.kubectl("create", "deployment", "own", "--image=own", "--namespace=default")
    external = {"namespace": "default", "deployment": "own"}
    values = {"clusterAutoscaler": {"enabled": False, "external": external}}
    await release.install(values)
    assert (await lab.client.get(SECRETS.path("default", CLIENT)))["data"] == renewed[CLIENT]
    own = await lab.client.get("/apis/apps/v1/namespaces/default/deployments/own")
    assert keys.CLIENT_CERTIFICATE in own["spec"]["template"]["metadata"]["annotations"]
    assert AUTOSCALER not in await lab.kubectl("get", "deployments")

    # As Argo CD does it: render with no cluster, and apply all but the hooks.
    rendered = await render(values)
    plain = [o for o in rendered if "helm.sh/hook" not in o["metadata"].get("annotations", {})]
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": plain})
    apply = ("apply", "--server-side", "--field-manager=argocd", "-f-")
    code, _, errors = await release.plane.kubectl(*apply, stdin=listed)
    assert code == 0, errors
    assert await bundles(lab) == {held[AUTHORITY]["tls.crt"]}

"""The webhooks, called over TLS by the real API server."""

import asyncio
import json
import ssl

import aiohttp
import pytest
import yaml

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import Node
from autoscaler.api.slot import Slot
from autoscaler.kube.errors import ApiError
from autoscaler.lab import HOST, manifests
from autoscaler.lab.kubelet import Hardware
from autoscaler.lab.pki import Authority
from autoscaler.validate import check, documents
from tests import admission_cases
from webhooks.server import MAX_REVIEW_BYTES

RESERVED = {
    "nodeLabels": {
        "infra.homecluster.dev/x": "this operator",
        "homelab-autoscaler.dev/x": "this project",
        "cluster-autoscaler.kubernetes.io/x": "cluster-autoscaler",
        "node.kubernetes.io/x": "the kubelet and the node lifecycle controller",
        "kubernetes.io/x": "the kubelet and cloud integrations",
        "node-role.kubernetes.io/x": "the tool that joins",
        "topology.kubernetes.io/rack": "Kubernetes' topology",
    },
    "nodeAnnotations": {
        "infra.homecluster.dev/x": "this operator",
        "homelab-autoscaler.dev/x": "this project",
        "cluster-autoscaler.kubernetes.io/x": "cluster-autoscaler",
        "argocd.argoproj.io/x": "Argo CD",
        "kubectl.kubernetes.io/x": "kubectl",
    },
}
YOURS = {
    "nodeLabels": [
        keys.ZONE,
        keys.REGION,
        "argocd.argoproj.io/team",
        "feature.node.kubernetes.io/x",
    ],
    "nodeAnnotations": ["node.kubernetes.io/x", "kubernetes.io/x", "node-role.kubernetes.io/x"],
}


@pytest.fixture
async def guarded(lab):
    await lab.start()
    await lab.site.register_webhooks()
    return lab


def slot(name="w1", **spec):
    manifest = yaml.safe_load(admission_cases.SLOT)
    manifest["metadata"]["name"] = name
    manifest["spec"] |= spec
    return manifest


def declaring(table):
    return {field: dict.fromkeys(reserved, "v") for field, reserved in table.items()}


async def refusal(lab, manifest):
    with pytest.raises(ApiError) as caught:
        await lab.apply(manifest)
    return str(caught.value)


async def test_one_refusal_lists_every_offending_key_with_its_owner_and_a_remedy(guarded):
    manifest = slot(**declaring(RESERVED))
    manifest["spec"]["nodeLabels"]["not a key"] = "v"
    output = await guarded.kubectl("apply", "-f", "-", stdin=json.dumps(manifest), fails=True)
    assert "13 faults" in output
    assert 'spec.nodeLabels["not a key"]: this is not a valid key' in output
    for field, owners in RESERVED.items():
        for key, owner in owners.items():
            (line,) = (line for line in output.splitlines() if f'spec.{field}["{key}"]' in line)
            assert f"reserved for {owner}" in line
            assert "remove it, or use a prefix of your own" in line
    await guarded.apply(slot(**declaring(YOURS)))


async def test_annotations_may_take_256_kb_and_not_a_byte_more(guarded):
    await guarded.apply(slot(nodeAnnotations={"ab": "é" * (2**17 - 1)}))
    output = await refusal(guarded, slot(nodeAnnotations={"abc": "é" * (2**17 - 1)}))
    assert "spec.nodeAnnotations: 262145 bytes is over the 256 kB" in output


async def test_a_second_slot_or_live_claim_is_refused_by_name_even_in_one_file(guarded):
    lab = guarded
    both = yaml.dump_all([slot("first", maintenance=True), slot("second")])
    output = await lab.kubectl("apply", "-f", "-", stdin=both, fails=True)
    assert 'the slot "first" already stands for the machine "w1"' in output

    both = yaml.dump_all([manifests.claim(name, "first") for name in ("mine", "yours")])
    output = await lab.kubectl("apply", "-f", "-", stdin=both, fails=True)
    assert 'already has the live claim "mine"' in output

    # The moment that the first is deleted, it is no obstacle.
    await lab.delete(Claim, "mine")
    await lab.apply(manifests.claim("yours", "first"))
    await lab.delete(Slot, "first")
    await lab.apply(slot("second"))


async def test_a_slot_that_predates_a_rule_can_be_edited_and_deleted_but_not_made_worse(lab):
    old = slot(nodeLabels={"kubernetes.io/old": "v"})
    old["metadata"] = {"name": "w1", "finalizers": ["example.com/keep"]}
    await lab.apply(old)
    await lab.start()
    await lab.site.register_webhooks()

    output = await lab.kubectl(
        "patch", "slot", "w1", "--type=merge", "-p", '{"spec":{"maintenance":true}}'
    )
    assert 'Warning: spec.nodeLabels["kubernetes.io/old"]' in output
    old["spec"]["nodeLabels"]["kubernetes.io/new"] = "v"
    output = await refusal(lab, old)
    assert ("kubernetes.io/new" in output, "kubernetes.io/old" in output) == (True, False)

    await lab.operator.process.stop()
    await lab.delete(Slot, "w1")
    await lab.patch(Slot, "w1", {"metadata": {"finalizers": None}})
    assert await lab.all(Slot) == []


async def test_the_schema_holds_with_no_webhook(lab):
    await lab.apply(slot(), manifests.claim("mine", "w1"))
    assert "kubernetesNodeName: Invalid value" in await refusal(lab, slot(kubernetesNodeName="w2"))
    assert "immutable" in await refusal(lab, manifests.claim("mine", "w2"))
    for name in ("65 keys", "bad value", "two sources", "long name", "bad taint", "size 16GB"):
        form = admission_cases.FORMS[name]
        assert form.field in await lab.kubectl("apply", "-f", "-", stdin=form.text, fails=True)


async def test_validate_and_the_api_server_give_each_form_the_same_verdict(guarded, tmp_path):
    for name, form in admission_cases.FORMS.items():
        file = tmp_path / "form.yaml"
        file.write_bytes(form.content)
        arguments = ("create", "--dry-run=server", "-f", str(file))
        if "kind: Group" in str(form.text) or "json" in name:
            file.write_bytes(form.content.replace(b"pool", b"fresh"))
        code, _, output = await guarded.site.plane.kubectl("-n", guarded.namespace, *arguments)
        offline = check.everything(documents.read([file]), guarded.namespace)
        assert (bool(code), bool(offline.errors)) == (bool(form.field),) * 2, (name, output)
        assert (form.field or form.remedy) in output, (name, output)
        assert "hunter2" not in output


async def test_a_slot_whose_machine_never_joined_is_accepted_with_a_warning(guarded):
    output = await guarded.kubectl("apply", "-f", "-", stdin=admission_cases.SLOT)
    assert 'Warning: spec.kubernetesNodeName: no Node "w1" has joined yet' in output
    assert "no Group" not in output


async def test_every_accepted_form_is_read_by_the_operator_as_its_author_meant(guarded):
    lab = guarded
    await lab.site.add_machine("w1")
    pod = admission_cases.FULL_POD.replace(
        "image: up", "image: up, command: [sh, -c, 'test -s /key/password']"
    )
    text = (
        admission_cases.startup(pod).replace('"0.04"', "0.05")
        + "  nodeCapacity: {cpu: 0.5, memory: 3.2Gi}\n"
    )
    await lab.kubectl("apply", "-f", "-", stdin=text + admission_cases.PASTED_STATUS)
    await lab.kubectl(
        "apply",
        "--server-side",
        "--force-conflicts",
        "-f",
        "-",
        stdin=admission_cases.group(f'{admission_cases.THRESHOLD}: "70"'),
    )
    await lab.wake("w1")
    assert "exited 0" in await lab.says("w1", "WaitingForKubelet")

    (job,) = await lab.jobs("startup")
    spec = (await lab.client.get(job.path()))["spec"]["template"]["spec"]
    (container,) = spec["containers"]
    assert [variable["name"] for variable in container["env"]] == ["A", "B", "C"]
    assert container["envFrom"] == [{"prefix": "X_", "secretRef": {"name": "bmc"}}]
    assert container["resources"]["requests"] == {"cpu": "100m", "memory": "16Mi"}
    assert container["volumeMounts"] == [{"name": "key", "mountPath": "/key", "readOnly": True}]
    assert spec["volumes"][0]["secret"] == {"secretName": "bmc", "defaultMode": 0o400}

    price = await lab.call("PricingNodePrice", node={"name": "w1"}, endTime={"seconds": 3600})
    options = (await lab.call("NodeGroupGetOptions", id="pool")).nodeGroupAutoscalingOptions
    assert (price.price, options.scaleDownUtilizationThreshold) == (0.05, 0.7)
    assert (await lab.template()).status.allocatable["cpu"].string == "0.5"

    await lab.kubectl("replace", "-f", "-", stdin=f"{admission_cases.GROUP}spec:\n")

    async def overrides():
        answer = await lab.call("NodeGroupGetOptions", id="pool")
        return answer.HasField("nodeGroupAutoscalingOptions")

    await lab.equals(overrides, False)


async def test_a_slots_node_is_born_cordoned_and_stays_so_until_the_gate(guarded):
    lab = guarded
    own = {"key": "own", "effect": "PreferNoSchedule"}
    hardware = Hardware(labels={"own": "1"}, taints=[own], provider_id="k3s://w1", boot_seconds=2)
    machine = await lab.add("w1", "new", hardware=hardware, nodeLabels={"rack": "a"})
    await lab.says("w1", "Asleep")
    machine.switch_on()
    await lab.in_service("w1")
    await lab.site.add_running("stranger")

    born = next(node for node in lab.history if node.name == "w1")
    assert (born.spec.unschedulable, born.annotations[keys.PARKED]) == (True, "true")
    assert set(born.labels) == {keys.HOSTNAME, keys.OS, keys.ARCH, "own"}
    assert born.taint("own")
    opened = [node for node in lab.history if node.name == "w1" and not node.spec.unschedulable]
    assert {node.labels["rack"] for node in opened} == {"a"}
    assert not any(node.spec.unschedulable for node in lab.history if node.name == "stranger")


async def test_parking_never_blocks_a_registration(guarded):
    lab = guarded
    machine = await lab.add("w1", "new")
    await lab.says("w1", "Asleep")

    async def register(metadata=None, **rest):
        node = {"metadata": {"name": "w1", **(metadata or {})}, **rest}
        born = await machine.client.request("POST", Node.resource.path(), node, {"dryRun": "All"})
        return Node.model_validate(born)

    assert (await register()).spec.unschedulable
    assert (await register({"annotations": {"a/b": "~"}})).annotations["a/b"] == "~"
    assert keys.MARKS not in (await register(spec={"unschedulable": True})).annotations
    assert not (await register({"annotations": {"a": "x" * (2**18 - 9)}})).spec.unschedulable
    await lab.operator.process.stop()
    assert not (await register()).spec.unschedulable


def trusting(authority):
    return ssl.create_default_context(cadata=authority.pem.decode())


async def post(lab, path, body, content_type="application/json", authority=None):
    tls = trusting(authority or lab.site.plane.authority)
    url, headers = f"https://{lab.operator.webhook_address}{path}", {"Content-Type": content_type}
    async with (
        aiohttp.ClientSession() as session,
        session.post(url, data=body, headers=headers, ssl=tls) as response,
    ):
        return response.status, await response.text()


def review(**request):
    head = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    return json.dumps({**head, "request": {"uid": "1", "operation": "CREATE", **request}})


async def test_no_connection_is_kept_that_could_outlast_the_pod(lab):
    await lab.start()
    url, tls = (
        f"https://{lab.operator.webhook_address}/park-node",
        trusting(lab.site.plane.authority),
    )
    async with (
        aiohttp.ClientSession() as session,
        session.post(url, json=json.loads(review()), ssl=tls) as response,
    ):
        assert (response.status, response.headers.get("Connection")) == (200, "close")


@pytest.mark.parametrize("path", ["/validate", "/park-node"])
async def test_a_malformed_or_oversized_review_gets_a_clear_4xx(lab, path):
    await lab.add("w1", "new")
    await lab.start()
    for body, words in {
        "": "Invalid JSON",
        b"\xff": "Invalid JSON",
        "[" * 100_000: "Invalid JSON",
        "[]": "body: Input should be an object",
        '{"kind": "Pod"}': "request: Field required",
        review(uid=None): "request.uid",
        review(object=3): "request.object",
    }.items():
        status, output = await post(lab, path, body)
        assert (status, words in output) == (400, True), output
    assert (await post(lab, path, review(), "text/plain"))[0] == 415

    for version in (keys.API_VERSION, "v1"):
        for spec in (3, {"nodeLabels": [], "startupPodSpec": {"env": [1], "volumes": [[]]}}):
            odd = {
                "metadata": {"name": "w1", "annotations": {"a": 1}},
                "spec": spec,
                "kind": "Node",
            }
            body = review(object={**odd, "apiVersion": version}, namespace=lab.namespace)
            assert (await post(lab, path, body))[0] == 200

    # The refusal comes before a single byte of the body.
    port = int(lab.operator.webhook_address.rpartition(":")[2])
    reader, writer = await asyncio.open_connection(
        HOST, port, ssl=trusting(lab.site.plane.authority)
    )
    writer.write(
        f"POST {path} HTTP/1.1\r\nHost:\r\nContent-Length: {MAX_REVIEW_BYTES + 1}\r\n\r\n".encode()
    )
    assert b" 413 " in await reader.readline()
    writer.close()


async def test_the_webhooks_certificate_reloads_and_a_broken_renewal_is_ridden_out(lab):
    await lab.start()
    directory = lab.operator.webhook_certificates
    renewed = Authority(directory.parent)
    with pytest.raises(aiohttp.ClientConnectorCertificateError):
        await post(lab, "/validate", review(), authority=renewed)
    renewed.issue(directory.name)
    assert (await post(lab, "/validate", review(), authority=renewed))[0] == 200
    (directory / "tls.key").write_text("half")
    assert (await post(lab, "/validate", review(), authority=renewed))[0] == 200

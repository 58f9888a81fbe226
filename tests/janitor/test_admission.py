"""Admission through the chart's own webhook, clean-up by TTL, and TLS on the metrics."""

import ssl

import aiohttp
import pytest

from autoscaler.api import janitor
from autoscaler.api.core import Node
from autoscaler.api.janitor import GPUReset, RebootNode, TerminateNode
from autoscaler.api.scalars import format_time, parse_duration
from autoscaler.janitor.admission import verdict
from autoscaler.kube.errors import ApiError
from autoscaler.lab.site import CONTROL_PLANE
from tests.harness import ROOT
from tests.janitor.harness import request
from tests.janitor.smi import FIRST
from webhooks import review

ROLE = "node-role.kubernetes.io/control-plane"


async def test_what_is_refused_and_why(lab, janitor_harness):
    await lab.site.add_running("gpu-node-07")
    janitor_harness.configure(
        manualMode=True,
        nodes={"exclusions": [{"matchLabels": {ROLE: ""}}]},
        controllers={"terminateNode": {"enabled": False}},
    )
    await lab.start()
    await janitor_harness.register_webhook()
    await janitor_harness.ask(GPUReset, "r", CONTROL_PLANE, selector={"uuids": [FIRST]})

    await lab.patch(Node, CONTROL_PLANE, {"metadata": {"labels": {ROLE: ""}}})
    for excluded in (
        request(RebootNode, "a", CONTROL_PLANE, force=True),
        request(GPUReset, "a", CONTROL_PLANE),
    ):
        assert (await janitor_harness.refusal(excluded)).endswith(
            "node 'control-plane' is excluded from janitor operations due to a label on the node "
            f"matching the label exclusion '{ROLE}=' from config value global.nodes.exclusions"
        )
    for manifest, fragment in (
        (request(RebootNode, "a", "nowhere"), 'spec.nodeName: node "nowhere" does not exist'),
        (request(TerminateNode, "a", "gpu-node-07"), "controllers.terminateNode.enabled"),
        (request(GPUReset, "a", "gpu-node-07", selector={"uuids": ["0"]}), "selector.uuids[0]"),
    ):
        assert fragment in await janitor_harness.refusal(manifest)
    for change in ({"nodeName": "gpu-node-07"}, {"selector": None}, {"selector": {"uuids": []}}):
        with pytest.raises(ApiError, match="is immutable"):
            await lab.patch(GPUReset, "r", {"spec": change})
    samples = f"--filename={ROOT}/samples/janitor"
    refused = await lab.kubectl("create", "--dry-run=server", samples, fails=True)
    assert (refused.count("created"), refused.count("controller is disabled")) == (2, 1)

    # It fails closed, and what was admitted can still be annotated and deleted.
    await lab.operator.process.kill()
    assert "failed calling webhook" in await janitor_harness.refusal(
        request(RebootNode, "a", "gpu-node-07")
    )
    await lab.kubectl("annotate", "gpureset/r", f"{janitor.PRESERVE}=true")
    await lab.kubectl("delete", "gpureset/r")


async def test_the_webhook_keeps_the_spec_fixed_where_the_crd_is_not_ours():
    async def allowed(**changes):
        old, new = request(GPUReset, "r"), request(GPUReset, "r", **changes)
        asked = review.Request(uid="1", operation="UPDATE", object=new, old_object=old)
        return (await verdict(None, asked))["allowed"]

    changes = ({"selector": {}}, {"node": "w2"}, {"selector": {"uuids": [FIRST]}})
    assert [await allowed(**change) for change in changes] == [True, False, False]


async def test_the_ttl_counts_from_completion_and_the_metrics_have_tls(lab, janitor_harness):
    authority = lab.site.plane.authority
    tls = {"enabled": True, "certDir": str(authority.issue(f"{lab.namespace}-metrics"))}
    janitor_harness.configure(
        {"ttl": {"defaultTTL": "1s"}, "metrics": {"tls": tls}}, manualMode=True
    )
    await lab.start()
    notes = {
        "kept": {janitor.PRESERVE: "true"},
        "long": {janitor.TTL: "24h"},
        "open": {},
        "plain": {},
    }
    for name, annotations in notes.items():
        await janitor_harness.ask(
            TerminateNode, name, CONTROL_PLANE if name == "open" else name, annotations=annotations
        )
    await lab.gone(TerminateNode, "plain")
    long = await lab.sees(
        TerminateNode, "long", lambda operation: janitor.EXPIRY in operation.annotations
    )
    due = long.state.completion_time + parse_duration("24h")
    assert long.annotations[janitor.EXPIRY] == format_time(due)
    assert [operation.name for operation in await lab.all(TerminateNode)] == [
        "kept",
        "long",
        "open",
    ]
    await lab.kubectl("annotate", "terminatenode/kept", f"{janitor.PRESERVE}-")
    await lab.gone(TerminateNode, "kept")

    trust = ssl.create_default_context(cadata=authority.pem.decode())
    url = f"https://{lab.operator.metrics_address}/metrics"
    async with aiohttp.request("GET", url, ssl=trust) as response:
        assert 'kind="TerminateNode",result="Succeeded"} 3.0' in await response.text()
    with pytest.raises(aiohttp.ClientError):
        await lab.metric("leader", "")

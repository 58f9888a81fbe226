"""The sample configurations, on a real Alertmanager."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
import yaml

from autoscaler.api.scalars import format_time
from autoscaler.lab import HOST, LabError, until
from autoscaler.lab.processes import Sandbox
from tests.harness import ROOT
from tests.monitoring import shipped
from tests.programs import installed

SAMPLES = ROOT / "samples" / "monitoring"
PLAIN = yaml.safe_load((SAMPLES / "alertmanager.yaml").read_text())
STACK = yaml.safe_load((SAMPLES / "kube-prometheus-stack.yaml").read_text())["alertmanager"]

KUBELETS = {"job": "kubelet", "namespace": "kube-system", "service": "stack-kubelet"}
AGENT = {"namespace": "kube-system", "job": "kube-state-metrics"}


def alert(name, severity="warning", **labels):
    return {"alertname": name, "severity": severity, **labels}


def about(node, **labels):
    """kube-prometheus-stack's alerts for a silent node."""
    state = {"node": node, "namespace": "monitoring", "job": "kube-state-metrics", **labels}
    return [
        alert("KubeNodeNotReady", **state, condition="Ready", status="true"),
        alert("KubeNodeUnreachable", **state, key="node.kubernetes.io/unreachable"),
        alert("KubeNodeReadinessFlapping", node=node, **labels),
        alert("KubeletInstanceUnreachable", **KUBELETS, node=node, **labels),
        alert("KubePodNotReady", **AGENT, pod=f"agent-{node}", **labels),
        alert("KubeContainerWaiting", **AGENT, pod=f"agent-{node}", container="c", **labels),
    ]


MARKERS = [
    alert("HomelabNodeAsleep", "none", node="sleeper"),
    alert("HomelabPodAsleep", "none", namespace="kube-system", pod="agent-sleeper"),
    alert("HomelabTargetsAsleep", "none", **KUBELETS),
    alert("HomelabDaemonSetAsleep", "none", namespace="kube-system", daemonset="agent"),
]
# As from a relabelling that drops too much.
BARE_MARKERS = [alert(marker["alertname"], "none") for marker in MARKERS]
SILENT = [
    *about("sleeper"),
    alert("TargetDown", **KUBELETS),
    alert("KubeDaemonSetRolloutStuck", **AGENT, daemonset="agent"),
]
HEARD = [
    *about("crashed"),
    *about("sleeper", cluster="another"),
    alert("HomelabMachineLost", "critical", node="crashed", namespace="ns"),
    alert("HomelabSlotStuck", node="sleeper", namespace="ns"),
    alert("KubeletClientCertificateExpiration", **KUBELETS, node="sleeper"),
    alert("TargetDown", **{**KUBELETS, "job": "node-exporter"}),
    alert("KubeDaemonSetRolloutStuck", **AGENT, daemonset="broken"),
    *map(alert, ("KubeNodeNotReady", "KubePodNotReady", "TargetDown", "KubeDaemonSetRolloutStuck")),
]


def ordered(alerts):
    return sorted(sorted(labels.items()) for labels in alerts)


@pytest.fixture(params=[PLAIN, STACK["config"]], ids=["plain", "kube-prometheus-stack"])
async def alertmanager(request):
    program = installed("prometheus-alertmanager")
    async with Sandbox.open() as sandbox:
        config, address = sandbox.directory / "config.yaml", f"{HOST}:{sandbox.free_port()}"
        config.write_text(yaml.dump(request.param))
        command = [
            program,
            f"--config.file={config}",
            f"--storage.path={sandbox.directory}",
            f"--web.listen-address={address}",
            "--cluster.listen-address=",
        ]
        process = await sandbox.start("alertmanager", command)
        async with aiohttp.ClientSession(f"http://{address}", raise_for_status=True) as http:

            async def ready():
                with suppress(aiohttp.ClientError):
                    async with http.get("/-/ready"):
                        return True

            await process.until(ready)
            yield http


async def send(http, alerts, **fields):
    async with http.post("/api/v2/alerts", json=[{"labels": a, **fields} for a in alerts]):
        pass


async def hears(http, expected):
    """Wait until just these alerts are uninhibited and routed to a person."""
    heard = None

    async def probe():
        nonlocal heard
        async with http.get("/api/v2/alerts?inhibited=false&receiver=you") as response:
            heard = ordered(received["labels"] for received in await response.json())
        return heard == ordered(expected)

    with suppress(LabError):
        await until(probe, "the alerts", 10)
    assert heard == ordered(expected)


async def test_a_sleeper_is_silent_and_a_crash_is_not(alertmanager):
    await send(alertmanager, [*SILENT, *HEARD])
    await hears(alertmanager, [*SILENT, *HEARD])

    await send(alertmanager, [*BARE_MARKERS, *MARKERS])
    await hears(alertmanager, HEARD)

    await send(alertmanager, MARKERS, endsAt=format_time(datetime.now(UTC) + timedelta(seconds=1)))
    await hears(alertmanager, [*SILENT, *HEARD])


def test_the_markers_sent_here_are_those_that_the_rules_raise():
    grouped = {query.name: query.grouped | query.shown for query in shipped.RULE_QUERIES}
    assert {marker["alertname"] for marker in MARKERS} == shipped.MARKERS
    for marker in MARKERS:
        assert marker.keys() - {"alertname", "severity"} <= grouped[marker["alertname"]]

"""What `hand-back` waits for, and what it clears away. The release's test has the rest."""

import sys
from datetime import timedelta

import pytest

from autoscaler.api import keys
from autoscaler.api.config import Config
from autoscaler.api.core import Job, Node, Pod
from autoscaler.api.gpu import Check
from autoscaler.api.janitor import GPUReset
from autoscaler.janitor.policy import reset_job
from autoscaler.lab import manifests
from tests import programs
from tests.chart.helm import one, render
from tests.manifests import script

HOOK = f"{keys.APP}-hand-back"
GPU_CONDITIONS = set(Check)


@pytest.fixture
async def hook(lab):
    """Runs the chart's command with the chart's rights, and returns its exit code and output."""
    rendered = await render(namespace=lab.namespace)
    user = {"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": HOOK}
    for kind in ("ClusterRole", "Role"):
        binding = one(rendered, f"{kind}Binding", HOOK) | {"subjects": [user]}
        await lab.apply(one(rendered, kind, HOOK), binding)
    plane = lab.site.plane
    kubeconfig = plane.authority.kubeconfig(plane.url, HOOK, "hooks")
    arguments = one(rendered, "Job", HOOK)["spec"]["template"]["spec"]["containers"][0]["args"]
    command = (sys.executable, "-m", "autoscaler", *arguments, f"--kubeconfig={kubeconfig}")
    return lambda timeout: programs.run(*command, f"--timeout={timeout}")


async def names(lab, kind):
    return [listed.name for listed in await lab.all(kind)]


async def test_it_refuses_under_a_live_operator_and_during_a_shutdown(lab, tmp_path):
    go = tmp_path / "go"
    slow = script(f"until [ -e {go} ]; do sleep 0.2; done")
    machine = await lab.add("w1", "running", shutdownPodSpec=slow)
    lab.operator.flags.append("--leader-elect")
    await lab.start()
    await lab.release("w1")
    await lab.says("w1", "PowerPodRunning")
    assert "still renews its Lease" in await lab.cli("hand-back", "--timeout=1s", fails=True)

    await lab.operator.process.stop()
    assert "w1 is being shut down" in await lab.cli("hand-back", "--timeout=1s", fails=True)
    assert keys.PARKED in (await lab.node("w1")).annotations

    go.touch()
    machine.shut_down()
    assert "handed back node w1; it is off" in await lab.cli("hand-back")
    assert not (await lab.node("w1")).spec.unschedulable


async def test_no_job_that_waits_to_start_is_left(lab, hook):
    def without_a_node(machine):
        return {**manifests.power_pod(machine, True), "nodeSelector": {"example.com/no": "node"}}

    def without_an_account(machine):
        return {**manifests.power_pod(machine, True), "serviceAccount": "missing"}

    await lab.add("no-node", startupPodSpec=without_a_node)
    await lab.add("no-pod", startupPodSpec=without_an_account)
    await lab.add("no-secret", "running")
    await lab.add("done")
    await lab.start()
    await lab.wake("done")
    await lab.in_service("done")
    await lab.until(lambda: all_ended(lab), "the startup Job to end")
    history = await names(lab, Job), await names(lab, Pod)

    await lab.kubectl("delete", "secret/bmc")
    await lab.wake("no-node")
    await lab.wake("no-pod")
    await lab.release("no-secret")
    for slot in ("no-node", "no-pod", "no-secret"):
        await lab.event(slot, "PowerPodBlocked")
    await lab.operator.process.stop()

    # A GPU reset's pod is bound to its node, whose kubelet would run it after the next boot.
    reset = GPUReset.model_validate(
        {"metadata": {"name": "r", "uid": "r"}, "spec": {"nodeName": "no-node"}}
    )
    job = reset_job.manifest(reset, Config(), timedelta(minutes=5))
    del job["metadata"]["ownerReferences"]
    job["spec"]["template"]["spec"].pop("runtimeClassName", None)
    await lab.apply(job)

    async def reset_pods():
        return [pod for pod in await lab.all(Pod) if pod.name.startswith("r-reset-job")]

    await lab.until(reset_pods, "the reset's pod")

    long_ago = {keys.STOPPING_SINCE: "2020-01-01T00:00:00Z"}
    await lab.patch(Node, "no-secret", {"metadata": {"annotations": long_ago}})
    code, output = await hook("20s")
    left = [pod.name for pod in await lab.all(Pod) if not pod.deleting]
    assert (await names(lab, Job), left) == history
    assert (code, output.count("deleted Job")) == (0, 4), output
    assert not (await lab.node("no-secret")).spec.unschedulable
    assert lab.commands() == {"done": ["on"]}


async def all_ended(lab):
    return all(job.verdict for job in await lab.all(Job))


async def test_a_startup_pod_that_runs_is_waited_for(lab, hook, tmp_path):
    go = tmp_path / "go"
    await lab.add("w1", startupPodSpec=script(f"until [ -e {go} ]; do sleep 0.2; done"))
    await lab.start()
    await lab.wake("w1")
    await lab.says("w1", "PowerPodRunning")
    (pod,) = await names(lab, Pod)
    await lab.runs(pod)
    await lab.operator.process.stop()

    code, output = await hook("1s")
    assert (code, f"pod {pod} can still switch" in output) == (1, True), output
    go.touch()
    code, output = await hook("60s")
    assert (code, (await lab.get(Pod, pod)).status.phase) == (0, "Succeeded"), output


async def test_our_gpu_conditions_leave_every_node_and_another_monitors_stay(lab, hook):
    await lab.add("sleeper")
    await lab.site.add_running("no-slot")
    await lab.site.add_running("theirs")
    await lab.start()
    await lab.operator.process.stop()
    conditions = [{"type": Check.MEM, "status": "True"}, {"type": Check.PCIE, "status": "False"}]
    patch = {"status": {"conditions": conditions}}
    for name, query in (("sleeper", {}), ("no-slot", {}), ("theirs", {"fieldManager": "other"})):
        path = Node.resource.path(name=name, sub="status")
        await lab.client.patch(path, patch, "strategic-merge", query)

    code, output = await hook("20s")
    assert code == 0, output
    types = {node.name: {c.type for c in node.status.conditions} for node in await lab.all(Node)}
    assert {name for name in types if types[name] & GPU_CONDITIONS} == {"theirs"}
    assert all("Ready" in kept for kept in types.values())

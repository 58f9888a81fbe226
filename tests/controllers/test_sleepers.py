"""Sleeping nodes do the rest of the cluster no harm."""

from autoscaler.api import keys
from autoscaler.api.core import Pod
from autoscaler.api.group import Group
from autoscaler.lab import manifests
from tests.manifests import daemon_set


async def roll_out(lab, manifest, image):
    manifest["spec"]["template"]["spec"]["containers"][0]["image"] = image
    await lab.apply(manifest)
    name = manifest["metadata"]["name"]
    assert "successfully" in await lab.kubectl("rollout", "status", f"ds/{name}", "--timeout=90s")


async def test_rollouts_finish_and_a_daemon_set_that_cannot_is_named_with_the_remedy(lab):
    for name in ("up", "w1", "w2"):
        await lab.add(name, "running")
    no_schedule = [{"operator": "Exists", "effect": "NoSchedule"}]
    ordinary = daemon_set("ordinary")
    bold = daemon_set("bold", tolerations=no_schedule)
    everywhere = daemon_set("everywhere", tolerations=[{"operator": "Exists"}])
    for manifest in (ordinary, bold, everywhere):
        await roll_out(lab, manifest, "agent:1")
    await lab.start()
    for name in ("w1", "w2"):
        await lab.release(name)
    await lab.asleep("w1", "w2")

    await roll_out(lab, ordinary, "agent:2")
    await roll_out(lab, bold, "agent:2")
    group = await lab.sees(Group, "pool", lambda g: g.status.condition("DaemonSetsBlocked"))
    message = group.status.condition("DaemonSetsBlocked").message
    assert message.endswith(f"`{keys.ASLEEP} DoesNotExist`: {lab.namespace}/everywhere")

    awake = {"matchExpressions": [{"key": keys.ASLEEP, "operator": "DoesNotExist"}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [awake]}}
    everywhere["spec"]["template"]["spec"]["affinity"] = {"nodeAffinity": required}
    await roll_out(lab, everywhere, "agent:2")
    await lab.sees(Group, "pool", lambda g: not g.status.condition("DaemonSetsBlocked"))

    await lab.wake("w1")

    async def running_there():
        pods = await lab.all(Pod)
        return {
            p.daemon_set for p in pods if (p.spec.node_name, p.status.phase) == ("w1", "Running")
        }

    await lab.equals(running_there, {"ordinary", "bold", "everywhere"})


async def test_pods_still_fail_over_from_a_crash_while_most_nodes_sleep(lab):
    crashing = await lab.add("crashing", "running")
    for number in range(4):
        await lab.add(f"w{number}")
    await lab.start()
    impatient = {"key": keys.UNREACHABLE, "operator": "Exists", "effect": "NoExecute"}
    pod = manifests.workload("web", tolerations=[{**impatient, "tolerationSeconds": 1}])
    template = {
        "metadata": {"labels": {"app": "web"}},
        "spec": {**pod["spec"], "restartPolicy": "Always"},
    }
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    await lab.apply(
        {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "web"}, "spec": spec}
    )

    async def hosts():
        pods = await lab.all(Pod)
        return [p.spec.node_name for p in pods if p.status.phase == "Running" and not p.deleting]

    await lab.equals(hosts, ["crashing"])
    await lab.add("spare", "running")
    crashing.cut_power()
    await lab.equals(hosts, ["spare"])

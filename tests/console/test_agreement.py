"""`status`, `why` and `wake` say of a slot what the operator would."""

import asyncio
import json

from autoscaler.api import keys, labeler, lock
from autoscaler.api.claim import Claim
from autoscaler.api.group import Group
from autoscaler.api.scheduling import PendingPod
from autoscaler.lab import manifests
from tests import programs

JOB_POD = {
    "restartPolicy": "Never",
    "schedulingGates": [{"name": "example.com/wait"}],
    "containers": [{"name": "power", "image": "off"}],
}


def manifest(api_version, kind, name, labels=None, **body):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def shutdown_labels(slot):
    return {keys.JOB_APP: keys.APP, keys.JOB_SLOT: slot, keys.JOB_TYPE: "shutdown"}


def janitor_lock(node):
    holder = {"holderIdentity": "GPUReset/xid-79"}
    return manifest("coordination.k8s.io/v1", "Lease", node, lock.LABELS, spec=holder)


def operator_config(**modules):
    switches = {name: {"enabled": enabled} for name, enabled in modules.items()}
    data = {"config.yaml": json.dumps({"global": switches})}
    return manifest("v1", "ConfigMap", keys.APP, data=data)


async def add_pending_pod(lab, name, **spec):
    await lab.apply(manifests.workload(name, **spec))
    await lab.sees(PendingPod, name, lambda pod: pod.status.conditions, "the scheduler's verdict")


async def verdict_on(lab, pod):
    answer = json.loads(await lab.cli("why", f"pod/{lab.namespace}/{pod}", "-o", "json"))
    (group,) = answer["groups"]
    return group["canTake"], group["reasons"]


async def test_why_sees_jobs_power_pods_and_the_janitors_lock(lab):
    await asyncio.gather(lab.add("job"), lab.add("locked"), lab.add("pod"))
    await lab.start()
    await lab.operator.process.stop()  # it would clear these away
    suspended = {"suspend": True, "template": {"spec": JOB_POD}}
    await lab.apply(
        manifest("batch/v1", "Job", "off-1", shutdown_labels("job"), spec=suspended),
        manifest("v1", "Pod", "off-2", shutdown_labels("pod"), spec=JOB_POD),
        janitor_lock("locked"),
    )
    await add_pending_pod(lab, "work")
    assert await verdict_on(lab, "work") == (
        False,
        [
            "it fits, but no slot is free",
            "slot job: it must finish going down first",
            "slot locked: GPUReset/xid-79 is at work on the machine",
            "slot pod: it must finish going down first",
        ],
    )
    assert "it cannot be woken yet: GPUReset/xid-79" in await lab.cli("why", "locked")

    # An operator without its janitor reads no lock.
    await lab.apply(operator_config(janitor=False))
    assert await verdict_on(lab, "work") == (True, ["it fits, and locked is woken next"])


async def test_why_counts_on_no_label_that_a_module_has_taken(lab):
    label = {labeler.KATA_ENABLED: "true"}
    await lab.add("w1", "new", nodeLabels=label, nodeCapacity={"cpu": 8, "memory": "8Gi"})
    await lab.apply(manifests.group("pool"), operator_config(labeler=True))
    await add_pending_pod(lab, "kata", nodeSelector=label)
    can_take, reasons = await verdict_on(lab, "kata")
    assert (can_take, "no slot has that label" in reasons[0]) == (False, True), reasons


async def test_a_duplicate_slot_is_shown_but_neither_counted_nor_woken(lab):
    machine = await lab.add("w1", maintenance=True)
    await lab.start()
    twin = manifests.slot(machine, "pool")
    twin["metadata"]["name"] = "w1-twin"
    await lab.apply(twin)
    await lab.says("w1-twin", "DuplicateNodeName")
    await add_pending_pod(lab, "work")

    status = json.loads(await lab.cli("status", "-o", "json"))
    can_take, _ = await verdict_on(lab, "work")
    _, woken = await programs.run(*lab.command("wake", "w1-twin"))
    assert {
        "counted": status["groups"][0]["slots"],
        "shown": [slot["name"] for slot in status["slots"]],
        "takes the pod": can_take,
        "wake refuses": "an older slot has the same kubernetesNodeName" in woken,
    } == {
        "counted": (await lab.get(Group, "pool")).status.slots,
        "shown": ["w1", "w1-twin"],
        "takes the pod": (await lab.sizes())[2] > 0,
        "wake refuses": True,
    }
    _, refusal = await lab.refused("NodeGroupIncreaseSize", id="pool", delta=1)
    assert "can be woken now: slot w1: it is in maintenance; `kubectl" in refusal
    assert await lab.all(Claim) == []
    assert "delete one of the two" in await lab.cli("why", "w1-twin")


async def test_a_reader_with_few_rights_gets_answers_and_is_told_what_they_lack(lab):
    await lab.add("w1")
    await lab.start()
    rbac, name = "rbac.authorization.k8s.io", f"{lab.namespace}-reader"
    kubeconfig = lab.site.plane.authority.kubeconfig(lab.site.plane.url, name, "readers")

    async def run_with(rules, *arguments):
        await lab.apply(
            manifest(f"{rbac}/v1", "ClusterRole", name, rules=rules),
            manifest(
                f"{rbac}/v1",
                "ClusterRoleBinding",
                name,
                roleRef={"apiGroup": rbac, "kind": "ClusterRole", "name": name},
                subjects=[{"apiGroup": rbac, "kind": "User", "name": name}],
            ),
        )

        async def succeeds():  # RBAC takes a moment to apply
            code, output = await programs.run(
                *lab.command(*arguments), f"--kubeconfig={kubeconfig}"
            )
            return None if code else output

        return await lab.until(succeeds, f"{arguments[0]} to succeed")

    ours = {"apiGroups": [keys.DOMAIN], "resources": ["*"], "verbs": ["list", "watch"]}
    status = await run_with([ours], "status")
    assert ("Asleep" in status, "Warning" in status) == (True, False), status

    core = {"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list"]}
    answer = await run_with([ours, core], "why", "w1")
    assert "nothing has asked for it" in answer
    warnings = [line for line in answer.splitlines() if line.startswith("Warning: cannot read")]
    subjects = ["the operator's configuration", "power Jobs", "the janitor's locks"]
    assert len(warnings) == len(subjects), answer
    assert all(subject in line for subject, line in zip(subjects, warnings, strict=True))

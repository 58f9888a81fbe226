"""`migrate --cluster` on a control plane of its own, as it swaps the CRDs."""

import json
import sys
from contextlib import suppress
from functools import partial

import click
import pytest
import yaml
from click.testing import CliRunner

from autoscaler.api import crd, keys
from autoscaler.api.core import CRDS, Job, Node, Pod
from autoscaler.api.group import Group
from autoscaler.api.meta import Resource
from autoscaler.api.slot import Slot
from autoscaler.cli import main
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ApiError
from autoscaler.lab import bmc, manifests
from autoscaler.lab.controlplane import ControlPlane
from autoscaler.lab.kubelet import Hardware
from autoscaler.lab.site import Site, resource_of
from autoscaler.migrate import cluster
from tests import programs
from tests.chart.helm import CHART, Release
from tests.harness import Harness
from tests.migrate import v1alpha1

OLD_SLOTS = Resource(v1alpha1.VERSION, "Node", "nodes")
POOL = {"sleeper": "off", "worker": "on", "repair": "on"}


@pytest.fixture
async def lab():
    async with ControlPlane.open(crds=False) as plane:
        for kind in ("Node", "Group"):
            definition = v1alpha1.crd(kind)
            definition["metadata"]["annotations"] |= {
                "meta.helm.sh/release-name": "go",
                "meta.helm.sh/release-namespace": v1alpha1.NAMESPACE,
            }
            await plane.client.request("POST", CRDS.path(), definition, {"fieldManager": "helm"})
        async with Site.open(plane, v1alpha1.NAMESPACE) as site, Harness.open(site) as harness:
            yield harness


async def write_as(manager, lab, path, patch):
    return await lab.client.patch(path, patch, query={"fieldManager": manager})


def old_slot(machine, power):
    def script(on):
        pod = manifests.power_pod(machine, on)
        words = [f"{pod['env'][0]['name']}={bmc.PASSWORD}", *pod["command"], *pod["args"]]
        return {"image": "sh", "command": ["sh", "-c", " ".join(words)]}  # v1alpha1 has no env

    pods = {"startupPodSpec": script(on=True), "shutdownPodSpec": script(on=False)}
    taints = [{"key": "example.com/busy", "effect": "NoSchedule"}]
    return v1alpha1.slot(machine.name, power, taintsToRemove=taints, **pods)


async def leave_as_the_go_operator_does(lab):
    """Returns the manifests that Git holds."""
    git = [v1alpha1.group(name="pool", maxSize=3, scaleDownUnneededTime="2s")]
    await lab.apply(*git)
    group = await lab.client.get(resource_of(git[0]).path(lab.namespace, "pool"))
    owner = {"apiVersion": v1alpha1.VERSION, "kind": "Group", "name": "pool", "controller": True}
    owners = [{**owner, "uid": group["metadata"]["uid"]}]
    for name, power in POOL.items():
        add = lab.site.add_running if power == "on" else lab.site.add_sleeping
        git.append(old_slot(await add(name, Hardware(provider_id=f"homelab://{name}")), power))
        await lab.apply(git[-1])
        path = OLD_SLOTS.path(lab.namespace, name)
        metadata = {"ownerReferences": owners, "annotations": v1alpha1.LOCKS}
        await write_as("manager", lab, path, {"metadata": metadata})
        status = (
            v1alpha1.status("ready")
            if power == "on"
            else v1alpha1.status("shutdown", lastShutdownTime=1)
        )
        await write_as("manager", lab, f"{path}/status", {"status": status})
        labels = {keys.NODE_GROUP: "pool", keys.NODE_SLOT: name}
        await write_as(
            "manager", lab, Node.resource.path(name=name), {"metadata": {"labels": labels}}
        )
    taint = {"key": keys.TO_BE_DELETED, "value": "1700000000", "effect": "NoSchedule"}
    cordon = {"spec": {"unschedulable": True, "taints": [taint]}}
    await write_as("manager", lab, Node.resource.path(name="sleeper"), cordon)
    await lab.kubectl("cordon", "repair")
    await lab.apply(v1alpha1.job("ended", "sleeper"), v1alpha1.webhook())
    await lab.sees(Job, "ended", lambda job: job.verdict)
    return git


def migrate(lab, backups, *flags):
    kubeconfig = f"--kubeconfig={lab.site.plane.kubeconfig}"
    command = (sys.executable, "-m", "autoscaler", "migrate", "--cluster", kubeconfig)
    return programs.run(*command, f"--backup-dir={backups}", *flags)


async def stored_version(lab, key):
    seen = []
    await lab.site.plane.edit_stored(key, lambda stored: seen.append(stored["apiVersion"]))
    return seen[-1]


async def assert_converted(lab):
    for kind in (Slot, Group):
        definition = await lab.client.get(CRDS.path(name=crd.crd_name(kind)))
        assert definition["spec"]["versions"] == crd.definition(kind)["spec"]["versions"]
        assert definition["status"]["storedVersions"] == [keys.VERSION]
        for stored_object in (await lab.client.get(kind.resource.path(lab.namespace)))["items"]:
            metadata = stored_object["metadata"]
            assert not {"status", "ownerReferences", "annotations"} & {*stored_object, *metadata}
            managers = [(e["manager"], e["apiVersion"]) for e in metadata["managedFields"]]
            assert managers == [("git", keys.API_VERSION)]
            key = f"{keys.DOMAIN}/{kind.resource.plural}/{lab.namespace}/{metadata['name']}"
            assert await stored_version(lab, key) == keys.API_VERSION
    slots = await lab.all(Slot)
    assert {slot.name: slot.spec.taints_to_remove[0].effect for slot in slots} == dict.fromkeys(
        POOL
    )
    assert await lab.all(Job) == []
    assert [name for name in POOL if keys.MARKS in (await lab.node(name)).annotations] == [
        "sleeper"
    ]
    assert lab.commands() == {}


async def test_a_pool_moves_over_with_no_machine_changing_power_and_then_scales(lab, tmp_path):
    git = await leave_as_the_go_operator_does(lab)
    uids = {s["uid"] for s in await lab.client.list_metadata(OLD_SLOTS.path(lab.namespace))}

    code, output = await migrate(lab, tmp_path)
    assert code == 0, output
    assert "Node repair: leave the cordon by kubectl" in output
    await assert_converted(lab)
    (backup,) = tmp_path.iterdir()
    saved = [
        o for o in yaml.safe_load_all(backup.read_text()) if o["apiVersion"] == v1alpha1.VERSION
    ]
    assert {o["metadata"]["name"]: o["spec"] for o in saved} == {
        o["metadata"]["name"]: o["spec"] for o in git
    }
    assert backup.stat().st_mode & 0o777 == 0o600

    # Git is resumed with the converted files: no conflict, and a field that it lets go of goes.
    converted = CliRunner().invoke(main, ["migrate", "-"], yaml.safe_dump_all(git)).stdout
    group, *slots = yaml.safe_load_all(converted)
    slots[0]["spec"]["taintsToRemove"] = [{"key": "example.com/other"}]
    del slots[1]["spec"]["taintsToRemove"]
    await lab.apply({**group, "spec": manifests.QUICK_TIMERS}, *slots)
    assert (await lab.get(Slot, "worker")).spec.taints_to_remove == ()

    await lab.site.plane.install_crds()
    await lab.start(group=None)
    await lab.asleep("sleeper")
    await lab.in_service("worker")
    assert (await lab.get(Slot, "repair")).has_condition("Cordoned")
    assert lab.commands() == {}
    assert {name: lab.machines[name].powered for name in POOL} == {
        name: power == "on" for name, power in POOL.items()
    }

    await lab.apply(manifests.workload("first"), manifests.workload("second"))
    await lab.kubectl("annotate", "node", "repair", f"{keys.SCALE_DOWN_DISABLED}=true")
    await lab.autoscale()
    await lab.runs("first", "second")
    (pod,) = (pod for pod in await lab.all(Pod) if pod.spec.node_name == "sleeper")
    await lab.delete(Pod, pod.name)
    await lab.asleep("sleeper")
    assert lab.commands() == {"sleeper": ["on", "soft"]}
    node = await lab.client.get(Node.resource.path(name="sleeper"))
    assert node["spec"]["providerID"] == "homelab://sleeper"
    assert (await lab.node("repair")).spec.unschedulable

    owner = (await lab.get(Group, "pool")).as_owner().dump()
    canary = {"name": "canary", "ownerReferences": [owner]}
    await lab.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": canary})
    await lab.delete(Group, "pool")

    async def collected():
        return not await lab.client.get_metadata(
            f"/api/v1/namespaces/{lab.namespace}/configmaps/canary"
        )

    await lab.until(collected, "the garbage collector to take what the Group owned")
    assert {slot.metadata.uid for slot in await lab.all(Slot)} == uids
    assert lab.commands() == {"sleeper": ["on", "soft"]}


def break_after_each_new_write(monkeypatch):
    """Lose the answer to each kind of write, the first time that it is made."""
    seen, request = set(), Client.request

    async def flaky(self, method, path, body=None, *rest, **more):
        answer = await request(self, method, path, body, *rest, **more)
        if method != "GET" and self is ours[-1]:
            text = json.dumps(body)
            kind = method, path, "managedFields" in text, "v1alpha1" in text
            if kind not in seen:
                seen.add(kind)
                raise ApiError(0, "no answer from the API server")
        return answer

    ours, take = [None], cluster.discover.take
    monkeypatch.setattr(
        cluster.discover, "take", lambda client: ours.append(client) or take(client)
    )
    monkeypatch.setattr(Client, "request", flaky)
    return seen


async def test_it_refuses_then_survives_every_break_and_helm_adopts_the_crds(
    lab, tmp_path, monkeypatch, capsys
):
    await leave_as_the_go_operator_does(lab)
    move = partial(
        cluster.convert, lab.site.plane.kubeconfig, None, lab.namespace, keys.APP, tmp_path
    )

    async def versions():
        paths = (CRDS.path(), OLD_SLOTS.path(), resource_of(v1alpha1.webhook()).path())
        return [m["resourceVersion"] for p in paths for m in await lab.client.list_metadata(p)]

    obstacles = [
        v1alpha1.deployment(replicas=1),
        v1alpha1.job("waiting", "worker", suspend=True),
        v1alpha1.release_record("go", v1alpha1.crd("Node", keep=False), v1alpha1.crd("Group")),
    ]
    await lab.apply(*obstacles)
    before = await versions()
    with pytest.raises(SystemExit):
        await move(dry_run=False)
    errors = [line for line in capsys.readouterr().err.splitlines() if line.startswith("error")]
    remedies = [
        f"scale deployment {v1alpha1.OPERATOR} --replicas=0",
        "delete job waiting",
        "crd.keep",
    ]
    assert [remedy in line for remedy, line in zip(remedies, errors, strict=True)] == [True] * 3
    for obstacle in obstacles:
        name = obstacle["metadata"]["name"]
        await lab.kubectl("delete", obstacle["kind"], name)
    await move(dry_run=True)
    assert "plan: Node sleeper: take over the cordon" in capsys.readouterr().err
    assert (await versions(), list(tmp_path.iterdir())) == (before, [])

    seen = break_after_each_new_write(monkeypatch)
    for _ in range(40):
        with suppress(click.ClickException):
            await move(dry_run=False)
            break
    monkeypatch.undo()
    assert len(seen) > 20
    assert capsys.readouterr().err.splitlines()[-1].startswith("Nothing to do")
    await assert_converted(lab)

    await Release(lab).helm("install", keys.APP, CHART, "--no-hooks")
    definition = await lab.client.get_metadata(CRDS.path(name=crd.crd_name(Slot)))
    assert definition["labels"]["app.kubernetes.io/instance"] == keys.APP
    assert len(await lab.all(Slot)) == len(POOL)

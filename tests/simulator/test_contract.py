"""The same cases on the simulated API server and on the real one, so that they cannot drift apart.

The garbage collector, the scheduler's binding and the Job controller are the real ones there.
"""

import asyncio
import itertools
import random
from contextlib import aclosing, suppress
from dataclasses import dataclass

import pytest

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import NAMESPACES, Event, Job, Node, Pod
from autoscaler.api.group import Group
from autoscaler.api.meta import Resource
from autoscaler.kube.errors import ApiError
from autoscaler.runtime.clock import wall_clock
from autoscaler.runtime.leader import LEASES
from autoscaler.tuning import PAGE_SIZE
from tests.simulator.client import SimulatedClient
from tests.simulator.kubernetes.garbage import GarbageCollector
from tests.simulator.kubernetes.jobs import JobController
from tests.simulator.server import ACCOUNTS, Server

HOLD = "example.com/hold"
CONTAINERS = [{"name": "work", "image": "work"}]

_numbers = itertools.count(1)


@dataclass
class Api:
    """A client, with a namespace of the test's own."""

    client: object
    namespace: str
    forget_history: object = None

    def path(self, kind, name=None, sub=""):
        return getattr(kind, "resource", kind).path(self.namespace, name, sub)

    async def create(self, kind, name, query=None, metadata=None, **fields):
        resource = getattr(kind, "resource", kind)
        head = {"apiVersion": resource.api_version, "kind": resource.kind}
        body = {**head, "metadata": {"name": name, **(metadata or {})}, **fields}
        return await self.client.request("POST", self.path(kind), body, query)

    async def claim(self, name, **metadata):
        return await self.create(Claim, name, metadata=metadata, spec={"slotRef": {"name": "w1"}})

    async def pod(self, name, query=None, metadata=None, **spec):
        spec = {"containers": CONTAINERS, "schedulerName": "none", **spec}
        return await self.create(Pod, name, query, metadata, spec=spec)

    async def job(self, name, **spec):
        pod = {"containers": CONTAINERS, "restartPolicy": "Never", "schedulerName": "none"}
        spec = {"backoffLimit": 0, "template": {"spec": pod}, **spec}
        return await self.create(Job, name, spec=spec)

    async def patch(self, kind, name, patch, sub=""):
        return await self.client.patch(self.path(kind, name, sub), patch)

    async def get(self, kind, name):
        return await self.client.get(self.path(kind, name))

    async def delete(self, kind, name, **options):
        return await self.client.delete(self.path(kind, name), options)

    async def names(self, kind, **query):
        pages = self.client.pages(self.path(kind), query)
        return [item["metadata"]["name"] async for page in pages for item in page["items"]]

    async def changes(self, kind, version, **query):
        """Return the changes of one short watch, which the server must end by itself."""
        watch = self.client.watch(self.path(kind), query, version, seconds=1, grace=20)
        async with aclosing(watch):
            return [(change, obj) async for change, obj in watch if change != "BOOKMARK"]


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.slow)])
def plane_or_none(request):
    return request.getfixturevalue("plane") if request.param == "real" else None


@pytest.fixture
async def api(plane_or_none):
    namespace = f"contract{next(_numbers)}"
    if plane_or_none is None:
        server = Server(wall_clock, chance := random.Random(0))
        for controller in (GarbageCollector, JobController):
            controller(asyncio.get_running_loop(), server, chance)
        server.add_namespace(namespace)
        yield Api(SimulatedClient(server, lambda: 0), namespace, server.forget_history)
        return

    api = Api(plane_or_none.client, namespace)
    await api.create(NAMESPACES, namespace)
    with suppress(ApiError):
        await api.create(ACCOUNTS, "default")
    yield api
    for kind in (Job, Claim, Group, Pod):
        for name in await api.names(kind):
            with suppress(ApiError):
                await api.delete(kind, name, gracePeriodSeconds=0, propagationPolicy="Background")
                await api.patch(kind, name, {"metadata": {"finalizers": None}})


async def status_of(request):
    try:
        await request
    except ApiError as error:
        return error.status
    return 200


async def eventually(probe):
    async with asyncio.timeout(90):
        while not (result := await probe()):
            await asyncio.sleep(0.05)
    return result


async def gone(api, kind, name):
    async def probe():
        return await status_of(api.get(kind, name)) == 404

    return await eventually(probe)


def version(obj):
    return obj["metadata"]["resourceVersion"]


def owned_by(owner, **more):
    reference = {field: owner[field] for field in ("apiVersion", "kind")}
    reference |= {field: owner["metadata"][field] for field in ("name", "uid")}
    return [reference | more]


async def test_what_is_missing_or_taken_is_refused(api):
    first = await api.claim("a")
    assert first["metadata"].keys() >= {"uid", "resourceVersion", "creationTimestamp", "namespace"}
    assert await status_of(api.claim("a")) == 409
    assert await status_of(api.get(Claim, "b")) == 404
    assert await status_of(api.patch(Claim, "b", {"spec": {}})) == 404
    assert await status_of(api.delete(Claim, "b")) == 404
    assert await status_of(api.names(Resource("example.com/v1", "Thing", "things"))) == 404
    assert await api.client.get_metadata(api.path(Claim, "b")) is None
    (listed,) = await api.client.list_metadata(api.path(Claim))
    assert listed["uid"] == first["metadata"]["uid"]
    await api.delete(Claim, "a")
    assert (await api.claim("a"))["metadata"]["uid"] != first["metadata"]["uid"]


async def test_a_write_from_an_old_version_conflicts_and_an_empty_one_changes_nothing(api):
    first = await api.claim("a")
    patch = {"metadata": {"resourceVersion": version(first), "labels": {"a": "1"}}}
    second = await api.patch(Claim, "a", patch)
    assert int(version(second)) > int(version(first))
    assert await status_of(api.patch(Claim, "a", patch)) == 409
    stale_status = {"metadata": {"resourceVersion": version(first)}, "status": {"reason": "X"}}
    assert await status_of(api.patch(Claim, "a", stale_status, "status")) == 409
    same = await api.patch(Claim, "a", {"metadata": {"labels": {"a": "1"}}})
    assert version(same) == version(second)


async def test_a_merge_patch_merges_maps_replaces_lists_and_removes_nulls(api):
    await api.claim("a", labels={"a": "1", "b": "2"}, annotations={"c": "3"}, finalizers=[HOLD])
    changes = {"labels": {"a": None, "d": "4"}, "annotations": {"c": None}, "finalizers": ["a/b"]}
    metadata = (await api.patch(Claim, "a", {"metadata": changes}))["metadata"]
    assert (metadata["labels"], metadata["finalizers"]) == ({"b": "2", "d": "4"}, ["a/b"])
    assert "annotations" not in metadata


async def test_status_and_spec_are_written_apart_and_only_the_spec_counts_as_a_generation(api):
    spec, status = {"slotRef": {"name": "w1"}}, {"reason": "Pending"}
    claim = await api.create(Claim, "a", spec=spec, status=status)
    assert "status" not in claim
    claim = await api.patch(Claim, "a", {"metadata": {"labels": {"a": "1"}}, "status": status})
    assert ("status" in claim, claim["metadata"]["generation"]) == (False, 1)
    both = {"metadata": {"labels": {"a": "2"}}, "spec": {"requestedBy": "me"}, "status": status}
    claim = await api.patch(Claim, "a", both, "status")
    assert (claim["status"]["reason"], claim["metadata"]["generation"]) == ("Pending", 1)
    assert ("requestedBy" in claim["spec"], claim["metadata"]["labels"]) == (False, {"a": "1"})
    claim = await api.patch(Claim, "a", {"spec": {"requestedBy": "me"}})
    assert (claim["status"]["reason"], claim["metadata"]["generation"]) == ("Pending", 2)


async def test_a_node_keeps_its_first_status_and_drops_empty_fields(api):
    name, status = f"{api.namespace}-node", {"nodeInfo": {"bootID": "one"}}
    try:
        node = await api.create(Node, name, spec={"unschedulable": True}, status=status)
        assert node["status"]["nodeInfo"]["bootID"] == "one"
        patch = {"spec": {"unschedulable": False, "taints": []}, "status": {"nodeInfo": None}}
        node = await api.patch(Node, name, patch)
        assert node["spec"].keys().isdisjoint({"unschedulable", "taints"})
        assert node["status"]["nodeInfo"]["bootID"] == "one"
    finally:
        assert (await api.delete(Node, name))["kind"] == "Status"


async def test_a_finalizer_keeps_a_deleted_object_until_it_is_removed(api):
    await api.claim("a", finalizers=[HOLD])
    deleted = await api.delete(Claim, "a")
    assert (deleted["kind"], deleted["metadata"]["generation"]) == ("NodeClaim", 2)
    assert "deletionTimestamp" in deleted["metadata"]
    assert version(await api.delete(Claim, "a")) == version(deleted)
    more = {"metadata": {"finalizers": [HOLD, "a/b"]}}
    assert await status_of(api.patch(Claim, "a", more)) == 422
    last = await api.patch(Claim, "a", {"metadata": {"finalizers": []}})
    assert ("finalizers" in last["metadata"], version(last)) == (False, version(deleted))
    assert await status_of(api.get(Claim, "a")) == 404


async def test_a_deletion_obeys_its_preconditions(api):
    claim, other = await api.claim("a"), await api.claim("b")
    for field in ("uid", "resourceVersion"):
        wrong = {field: other["metadata"][field]}
        assert await status_of(api.delete(Claim, "a", preconditions=wrong)) == 409
    right = {field: claim["metadata"][field] for field in ("uid", "resourceVersion")}
    assert (await api.delete(Claim, "a", preconditions=right))["kind"] == "Status"


async def test_dependents_go_with_their_last_owner(api):
    owners = [await api.create(Group, name, spec={}) for name in "ab"]
    await api.claim("of-a", ownerReferences=owned_by(owners[0]))
    await api.claim("of-both", ownerReferences=owned_by(owners[0]) + owned_by(owners[1]))
    await api.delete(Group, "a")
    await gone(api, Claim, "of-a")
    await api.claim("of-nobody", ownerReferences=owned_by(owners[0]))
    await gone(api, Claim, "of-nobody")
    assert await api.names(Claim) == ["of-both"]


async def test_a_foreground_deletion_waits_only_for_the_dependents_that_block_it(api):
    owner = await api.create(Group, "a", spec={})
    blocking = owned_by(owner, blockOwnerDeletion=True)
    await api.claim("blocks", ownerReferences=blocking, finalizers=[HOLD])
    await api.claim("lingers", ownerReferences=owned_by(owner), finalizers=[HOLD])
    # The collector learns of dependents from a watch of its own.
    await api.claim("seen", ownerReferences=owned_by(owner, uid="0-0"))
    await gone(api, Claim, "seen")
    deleted = await api.delete(Group, "a", propagationPolicy="Foreground")
    assert deleted["metadata"]["finalizers"] == ["foregroundDeletion"]

    async def both_are_deleted():
        listed = await api.client.list_metadata(api.path(Claim))
        return all("deletionTimestamp" in metadata for metadata in listed)

    await eventually(both_are_deleted)
    assert await api.names(Group) == ["a"]
    await api.patch(Claim, "blocks", {"metadata": {"finalizers": None}})
    await gone(api, Group, "a")
    assert await api.names(Claim) == ["lingers"]


async def test_a_job_that_is_deleted_with_no_policy_leaves_its_pod(api):
    await api.job("a")
    (name,) = await eventually(lambda: api.names(Pod))
    await api.delete(Job, "a")
    await gone(api, Job, "a")
    pod = await api.get(Pod, name)
    assert (name[:-5], "deletionTimestamp" in pod["metadata"]) == ("a-", False)
    assert "ownerReferences" not in pod["metadata"]


@pytest.mark.parametrize(
    ("phase", "verdict"),
    [
        ("Succeeded", ("Complete", "CompletionsReached")),
        ("Failed", ("Failed", "BackoffLimitExceeded")),
    ],
)
async def test_a_job_ends_with_its_pod_and_stays_ended_when_it_is_suspended(api, phase, verdict):
    await api.job("a")
    await api.job("suspended", suspend=True)
    (name,) = await eventually(lambda: api.names(Pod))
    await api.patch(Pod, name, {"status": {"phase": phase}}, "status")

    async def ended():
        return Job.model_validate(await api.get(Job, "a")).verdict

    assert ((condition := await eventually(ended)).type, condition.reason) == verdict
    job = await api.patch(Job, "a", {"spec": {"suspend": True}})
    assert (Job.model_validate(job).verdict, await api.names(Pod)) == (condition, [name])
    await api.patch(Job, "a", {"spec": {"ttlSecondsAfterFinished": 0}})
    await gone(api, Job, "a")
    await gone(api, Pod, name)


async def test_only_a_pod_that_a_kubelet_may_run_gets_a_grace_period(api):
    for name in ("bound", "finished"):
        await api.pod(name, nodeName="w1")
    assert (await api.pod("unbound"))["status"]["phase"] == "Pending"
    await api.patch(Pod, "finished", {"status": {"phase": "Succeeded"}}, "status")
    replies = [await api.delete(Pod, name) for name in ("bound", "finished", "unbound")]
    assert {reply["kind"] for reply in replies} == {"Pod"}
    assert replies[0]["metadata"]["deletionGracePeriodSeconds"] == 30
    assert await api.names(Pod) == ["bound"]
    await api.delete(Pod, "bound", gracePeriodSeconds=0)
    assert await api.names(Pod) == []


async def test_an_eviction_deletes_the_very_pod_that_it_names(api):
    uid = (await api.pod("a", nodeName="w1"))["metadata"]["uid"]

    def evict(name, uid):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        options = {"deleteOptions": {"preconditions": {"uid": uid}}}
        return status_of(api.client.create(api.path(Pod, name, "eviction"), body | options))

    assert (await evict("b", uid), await evict("a", "another")) == (404, 409)
    assert "deletionTimestamp" not in (await api.get(Pod, "a"))["metadata"]
    assert await evict("a", uid) == 200
    assert "deletionTimestamp" in (await api.get(Pod, "a"))["metadata"]


async def test_a_dry_run_is_admitted_or_refused_and_stores_nothing(api):
    dry = {"dryRun": "All"}
    pod = await api.pod("", dry, {"generateName": "trial-"})
    assert pod["metadata"]["name"].startswith("trial-")
    assert await status_of(api.pod("a", dry, serviceAccountName="missing")) == 403
    assert await api.names(Pod) == []
    await api.pod("a")
    assert await status_of(api.pod("a", dry)) == 409


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"labelSelector": "app=one"}, ["a"]),
        ({"labelSelector": "app!=one"}, ["b", "c"]),
        ({"labelSelector": "app in (one, two),tier"}, ["b"]),
        ({"labelSelector": "app notin (two),!app"}, ["c"]),
        ({"fieldSelector": "spec.nodeName=w1"}, ["a"]),
        ({"fieldSelector": "spec.nodeName=,status.phase=Pending,metadata.name!=c"}, ["b"]),
    ],
)
async def test_selectors(api, query, expected):
    await api.pod("c")
    await api.pod("b", metadata={"labels": {"app": "two", "tier": "x"}})
    await api.pod("a", metadata={"labels": {"app": "one"}}, nodeName="w1")
    assert await api.names(Pod, **query) == expected


async def test_events_are_selected_by_their_subject_and_other_fields_are_refused(api):
    for name, kind in (("a", "Job"), ("b", "Pod")):
        subject = {"kind": kind, "name": name, "namespace": api.namespace}
        await api.create(Event, name, involvedObject=subject, reason="FailedCreate")
    selector = "reason=FailedCreate,involvedObject.kind=Job"
    assert await api.names(Event, fieldSelector=selector) == ["a"]
    assert await status_of(api.names(Claim, fieldSelector="spec.requestedBy=me")) == 400


async def test_the_pages_of_a_list_show_one_moment(api):
    names = [f"lease-{number:03}" for number in range(PAGE_SIZE + 2)]
    await asyncio.gather(*(api.create(LEASES, name) for name in names))
    pages = api.client.pages(api.path(LEASES), {})
    first = await anext(pages)
    await api.delete(LEASES, names[-1])
    (second,) = [page async for page in pages]
    assert (len(first["items"]), version(first)) == (PAGE_SIZE, version(second))
    assert [item["metadata"]["name"] for item in first["items"] + second["items"]] == names


async def test_a_watch_replays_and_follows_the_changes_that_its_selector_sees(api):
    before = await api.claim("a")
    ours = {"metadata": {"labels": {keys.GROUP: "pool"}}}
    entered = await api.patch(Claim, "a", ours)
    changed = await api.patch(Claim, "a", {"spec": {"requestedBy": "me"}})
    left = await api.patch(Claim, "a", {"metadata": {"labels": None}})
    watching = asyncio.create_task(api.changes(Claim, version(before), labelSelector=keys.GROUP))
    made = await api.claim("b", **ours["metadata"])
    await api.delete(Claim, "b")
    *changes, (last, deleted) = await watching
    assert [(change, version(obj)) for change, obj in changes] == [
        ("ADDED", version(entered)),
        ("MODIFIED", version(changed)),
        ("DELETED", version(left)),
        ("ADDED", version(made)),
    ]
    assert (last, int(version(deleted)) > int(version(made))) == ("DELETED", True)


async def test_a_watch_from_before_the_servers_history_expires(api):
    await api.claim("a")
    # The real server's history of a kind begins when it starts, which was after version 1.
    if api.forget_history:
        api.forget_history()
    assert await status_of(api.changes(Claim, "1")) == 410

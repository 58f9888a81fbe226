"""Watches the API server and the machines, and knows nothing of the operator's own state."""

import asyncio
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

from autoscaler.api import keys
from autoscaler.api.claim import Claim, Direction, PowerRun
from autoscaler.api.core import Job, Node, Pod
from autoscaler.api.slot import Slot
from autoscaler.policy import power_jobs
from autoscaler.runtime.cache import Cache

DECLARED = {"rack": "a"}
PROVISION_TIME = timedelta(seconds=20)
PARKING = (keys.PARKED, keys.ASLEEP, keys.EXCLUDE_DISRUPTION, keys.TO_BE_DELETED)
# The last check of the guards and the creation of the Job are two requests, not one.
# So are the last read of the Node and the creation of the Job.
_RACE = timedelta(seconds=2)
_MOST_SHUTDOWNS = 6


def now():
    return datetime.now(UTC)


def marks_on(node):
    return {*node.labels, *node.annotations, *(taint.key for taint in node.spec.taints)}


def _made(resource):
    return resource.metadata.creation_timestamp


def _shutdown_job_names(claim):
    for attempt in range(_MOST_SHUTDOWNS):
        before = PowerRun(job="", attempt=attempt) if attempt else None
        yield power_jobs.new_run(
            claim.but(status=claim.state.but(shutdown=before)), Direction.SHUTDOWN
        ).job


class Checker:
    def __init__(self, lab):
        self._lab = lab
        self.claims = Cache(lab.client, Claim, lab.namespace)
        self.jobs = Cache(lab.client, Job, lab.namespace)
        self.pods = Cache(lab.client, Pod, lab.namespace)
        self.nodes = Cache(lab.client, Node)
        self.slots = Cache(lab.client, Slot, lab.namespace)
        self.violations = set()
        self.readable = set()
        """The machines whose slots have a driver that reads the power state."""
        self.deleted_jobs = set()
        """The names of the Jobs that the test itself has deleted."""
        self.released = set()
        """The uids of the claims that the test itself has released."""
        self.guarded = defaultdict(list)
        """For each machine, the [from, until] of each guard."""
        self._claims_seen = {}
        self._shutdowns = {}
        self._made_in_silence = set()
        self._looks_and_startups = {}
        self._last_node = {}
        for cache in (self.claims, self.jobs, self.pods, self.nodes):
            # Not at once: a new list is taken in object by object.
            cache.listen(lambda _: asyncio.get_running_loop().call_soon(self._look))
        self.nodes.listen(self._gate)

    async def watch(self):
        caches = (self.claims, self.jobs, self.pods, self.nodes, self.slots)
        await asyncio.gather(*(cache.run() for cache in caches))

    def _violate(self, invariant, text):
        self.violations.add(f"invariant {invariant}: {text}")

    def _look(self):
        self._claims_seen |= {claim.metadata.uid: claim for claim in self.claims}
        for job in self.jobs:
            if job.labels[keys.JOB_TYPE] != "shutdown":
                self._looks_and_startups[job.name] = job
            elif job.name not in self._shutdowns:
                self._shutdowns[job.name] = job
                node = self.nodes.get(job.labels[keys.JOB_SLOT])
                if node is None or (node.silent_since and node.silent_since + _RACE <= _made(job)):
                    self._made_in_silence.add(job.name)

        # A person's claim may lose a race with ours, and is then superseded before it acts.
        live = defaultdict(list)
        for claim in self.claims:
            if claim.live and (claim.spec.requested_by or claim.phase != "pending"):
                owners = tuple(owner.uid for owner in claim.metadata.owner_references)
                if not owners and (slot := self.slots.get(claim.slot_name)):  # It has a hold.
                    owners = (slot.metadata.uid,)
                live[claim.slot_name, owners].append(claim.name)
        running = defaultdict(list)
        for pod in self.pods:
            only_reads = pod.labels.get(keys.JOB_TYPE) == power_jobs.LOOK
            if pod.labels.get(keys.JOB_APP) == keys.APP and not (pod.finished or only_reads):
                running[pod.labels[keys.JOB_SLOT]].append(pod.name)
        for names in (*live.values(), *running.values()):
            if len(names) > 1:
                self._violate(3, f"at once: {sorted(names)}")

    def _gate(self, node):
        before = self._last_node.get(node.metadata.uid)
        self._last_node[node.metadata.uid] = node
        if node.spec.unschedulable or keys.OWNER not in node.annotations:
            return
        opened = before and before.spec.unschedulable and keys.PARKED in before.annotations
        first_sight = before is None or keys.OWNER not in before.annotations
        woken = any(
            c.live and c.slot_name == node.name and c.state.startup and not c.state.returned_at
            for c in self.claims
        )
        if (opened or (first_sight and woken)) and not DECLARED.items() <= node.labels.items():
            self._violate(2, f"{node.name} was schedulable without its labels")

    def judge_shutdowns(self):
        """Every shutdown had a cause and no guard, and stopped no machine that was in use."""
        causes = {
            name: claim
            for claim in self._claims_seen.values()
            for name in _shutdown_job_names(claim)
        }
        for name, job in self._shutdowns.items():
            claim, made = causes.get(name), job.metadata.creation_timestamp
            deadline = claim and (claim.spec.deadline_at or claim.state.started_at + PROVISION_TIME)
            overdue = claim and not claim.state.returned_at and made >= deadline
            if not (claim and claim.metadata.uid in self.released) and not overdue:
                self._violate(1, f"{name} follows from no release and no deadline")
            for start, end in self.guarded[job.labels[keys.JOB_SLOT]]:
                if start + _RACE <= made and (end is None or made + _RACE <= end):
                    self._violate(1, f"{name} was made under a guard")
        made_for = Counter(job.labels[keys.JOB_SLOT] for job in self._shutdowns.values())
        for name, commands in self._lab.commands().items():
            if len(commands) - commands.count("on") > made_for[name]:
                self._violate(1, f"{name} was told to stop more often than it had shutdown Jobs")
        for machine in self._lab.machines.values():
            for stop in machine.stops:
                self._judge_stop(machine, stop, causes)

    def _judge_stop(self, machine, stop, causes):
        """Judge one command to stop by what the machine was really doing when it arrived."""
        name = machine.name
        if stop.workloads:
            self._violate(1, f"{name} was told to stop while it ran {sorted(stop.workloads)}")
        jobs = [j for j in self._shutdowns.values() if j.labels[keys.JOB_SLOT] == name]
        jobs = sorted((j for j in jobs if _made(j) <= stop.at), key=_made)
        if not jobs or (claim := causes.get(jobs[-1].name)) is None:
            return  # This is a violation already.
        first = next(job for job in jobs if causes.get(job.name) is claim)
        repeats = any(s.on_since == stop.on_since and s.at < stop.at for s in machine.stops)
        if first.name not in self._made_in_silence or repeats:
            return
        if claim.state.returned_at:
            self._violate(1, f"{name} was told to stop after its kubelet had gone silent")
        elif self._could_be_known_on(claim, stop, _made(first)):
            self._violate(1, f"{name} was told to stop, though it was on before it was woken")

    def _could_be_known_on(self, claim, stop, shutdown_at):
        """Return whether the machine was on before the claim's wake, and something could show it.

        Nothing can show that a person has started a machine since it was read. Without a reading,
        only a kubelet that had reported can.
        """
        jobs = [
            job
            for job in self._looks_and_startups.values()
            if job.labels[keys.JOB_CLAIM] == claim.name
            and _made(claim) <= _made(job) <= shutdown_at
        ]
        if any(_made(job) <= stop.on_since for job in jobs):
            return False
        spoiled = any(
            job.name in self.deleted_jobs or not job.verdict or job.verdict.type != "Complete"
            for job in sorted(jobs, key=_made)[:1]
        )
        return stop.has_reported or (claim.slot_name in self.readable and not spoiled)

    async def unsettled(self):
        """What still keeps the pool from being at rest, and from agreeing with reality."""
        lab, problems = self._lab, []
        claims, nodes = await lab.all(Claim), {node.name: node for node in await lab.all(Node)}
        for job in await lab.all(Job):
            # A driver's Job is kept for longer than the test waits.
            if not job.verdict or job.spec.ttl_seconds_after_finished is None:
                problems.append(f"Job {job.name} is left")
        problems += [f"{c.name} still locks" for c in claims if c.has_finalizer and not c.live]
        problems += [f"{c.name} is {c.phase}" for c in claims if c.live and c.phase != "ready"]
        on = Counter()
        for slot in await lab.all(Slot):
            node, powered = nodes.get(slot.name), lab.machines[slot.name].powered
            on[slot.group] += powered
            if slot.status is None or slot.status.phase != ("ready" if powered else "off"):
                problems.append(f"{slot.name} has power {powered} and status {slot.status}")
            elif powered and (not node or node.spec.unschedulable or marks_on(node) & set(PARKING)):
                problems.append(f"{slot.name} is in service with marks")
            elif not powered and node and not set(PARKING) <= marks_on(node):
                problems.append(f"{slot.name} is off and not parked")
        for group, count in on.items():
            if (target := (await lab.call("NodeGroupTargetSize", id=group)).targetSize) != count:
                problems.append(f"{group} has the target {target} and {count} machines on")
        return problems

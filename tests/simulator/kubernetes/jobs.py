"""The Job controller, for Jobs of one pod with a backoffLimit of 0."""

from dataclasses import dataclass

from autoscaler.kube.errors import ApiError
from tests.simulator.kubernetes.controller import Controller
from tests.simulator.table import deleting, finished, key_of, name_of, uid_of


def has_ended(job):
    return bool(job["status"].get("conditions"))


@dataclass
class _Progress:
    """What the real controller keeps in a Job's status."""

    started_at: float | None = None
    pod: tuple[str, str] | None = None
    refusals: int = 0
    retry_at: float = 0
    overdue: bool = False
    ended_at: float | None = None


class JobController(Controller):
    """Makes each Job's pod, enforces its deadline, records its end, and applies its TTL."""

    def __init__(self, loop, api, random):
        super().__init__(loop, api, random)
        self._progress = {}
        api.jobs.listeners.append(lambda old, new: new and self.queue(key_of(new)))
        api.pods.listeners.append(self._pod_changed)

    def _pod_changed(self, old, new):
        if new is None or finished(new):
            metadata = (new or old)["metadata"]
            for owner in metadata.get("ownerReferences", ()):
                # The real controller gathers the changes of pods for a second.
                self.queue((metadata["namespace"], owner["name"]), 1)

    def sync(self, key):
        if (job := self.api.jobs.objects.get(key)) is None or deleting(job):
            return
        progress = self._progress.setdefault(uid_of(job), _Progress())
        pod = self.api.pods.objects.get(progress.pod)
        if has_ended(job):
            ttl = job["spec"].get("ttlSecondsAfterFinished")
            if ttl is not None and self.reached(key, progress.ended_at + ttl):
                self.api.jobs.delete(key, {"propagationPolicy": "Foreground"})
        elif job["spec"].get("suspend") and not (pod and finished(pod)):
            if pod:
                self.api.pods.delete(progress.pod)
            self._progress[uid_of(job)] = _Progress()
        else:
            self._advance(job, pod, progress)

    def _advance(self, job, pod, progress):
        key = key_of(job)
        progress.started_at = progress.started_at or self.loop.time()
        running = pod is not None and not finished(pod)
        if running or not progress.pod:
            limit = job["spec"].get("activeDeadlineSeconds", 10**9)
            progress.overdue = self.reached(key, progress.started_at + limit)
        if running:
            if progress.overdue:
                self.api.pods.delete(progress.pod)
        elif progress.overdue:
            self._end(job, progress, "Failed", "DeadlineExceeded")
        elif pod and pod["status"]["phase"] == "Succeeded":
            self._end(job, progress, "Complete", "CompletionsReached")
        elif progress.pod:
            self._end(job, progress, "Failed", "BackoffLimitExceeded")
        elif self.reached(key, progress.retry_at):
            self._create_pod(job, progress)

    def _create_pod(self, job, progress):
        template, key = job["spec"]["template"], key_of(job)
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name_of(job), "uid": uid_of(job)}
        metadata = {
            **template.get("metadata", {}),
            "generateName": f"{name_of(job)}-",
            "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
        }
        try:
            pod = self.api.pods.create({"metadata": metadata, "spec": template["spec"]}, key[0])
        except ApiError as error:
            if not progress.refusals:
                self.emit_event(job, "Warning", "FailedCreate", f"Error creating: {error}")
            progress.retry_at = self.loop.time() + min(2**progress.refusals, 60)
            progress.refusals += 1
            self.reached(key, progress.retry_at)
        else:
            progress.pod = key_of(pod)

    def _end(self, job, progress, type_, reason):
        progress.ended_at = self.loop.time()
        condition = {"type": type_, "status": "True", "reason": reason}
        conditions = [condition | {"lastTransitionTime": self.api.timestamp()}]
        self.api.jobs.patch(key_of(job), {"status": {"conditions": conditions}}, "status")

"""Finds what stands in the way of converting a cluster, and what its administrator should know."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from autoscaler.api.core import Job, Node, Pod
from autoscaler.api.meta import Json
from autoscaler.api.scalars import format_time
from autoscaler.migrate import rules
from autoscaler.migrate.changes import applied
from autoscaler.migrate.discover import RELEASE_NAME, Release, Survey, place, title
from autoscaler.validate import check
from autoscaler.validate.documents import Document
from webhooks.findings import Finding, at, list_at, text_at

KEEP = "helm.sh/resource-policy"
# After this long, the Go operator gives up on a startup or shutdown as stuck.
_LONGEST_TRANSITION = timedelta(minutes=15)


def _finding(subject: Json, problem: str, remedy: str, warning: bool = False) -> Finding:
    """Return a finding whose problem begins with the name of the object that it is about."""
    return Finding((), f"{title(subject)}: {problem}", remedy, warning)


def _with_subject(subject: Json, finding: Finding) -> Finding:
    """Return a finding about a field, with the object's name and the field put before it."""
    problem = ": ".join(filter(None, (finding.field, finding.problem)))
    return _finding(subject, problem, finding.remedy, finding.warning)


def _time_at(manifest: Json, *path: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text_at(manifest, *path)).astimezone(UTC)
    return None


def _check_operator_stopped(survey: Survey, now: datetime) -> Iterator[Finding]:
    """Yield an error if the Go operator's Deployment, pods or Lease show that it still runs."""
    running = [manifest for manifest in survey.deployments if at(manifest, "spec", "replicas")]
    pods = [pod for pod in survey.operator_pods if not Pod.model_validate(pod).finished]
    for deployment in running:
        namespace, name = place(deployment)
        remedy = f"run `kubectl -n {namespace} scale deployment {name} --replicas=0`"
        yield _finding(deployment, "the Go operator still runs", remedy)
    for pod in () if running else pods:
        remedy = "wait until it is gone, or delete it with --force if its node is off"
        yield _finding(pod, "the Go operator still runs", remedy)
    for lease in () if running or pods else survey.leases:
        renewed = _time_at(lease, "spec", "renewTime")
        seconds = at(lease, "spec", "leaseDurationSeconds") or 0
        if renewed and now < renewed + timedelta(seconds=seconds):
            problem = "the Go operator renewed it a moment ago"
            yield _finding(lease, problem, f"stop it, wherever it runs, and wait {seconds}s")


def _check_power_jobs(survey: Survey) -> Iterator[Finding]:
    """Yield an error for each old power Job or pod that has not ended."""
    active = [job for job in survey.jobs if not Job.model_validate(job).verdict]
    for job in active:
        namespace, name = place(job)
        remedy = f"wait until it ends, or run `kubectl -n {namespace} delete job {name}`"
        yield _finding(job, "it can still switch a machine", remedy)
    active_uids = {at(job, "metadata", "uid") for job in active}
    for raw in survey.power_pods:
        pod = Pod.model_validate(raw)
        if not (
            pod.finished or any(owner.uid in active_uids for owner in pod.metadata.owner_references)
        ):
            remedy = "wait until it ends, or delete it, with --force if its node is off"
            yield _finding(raw, "it can still switch a machine", remedy)


def is_up(node: Json | None) -> bool:
    """Return whether the Node exists and its kubelet reports."""
    return node is not None and Node.model_validate(node).reporting


def _check_transition(slot: Json, up: bool, now: datetime) -> Iterator[Finding]:
    """Yield an error if the machine is starting or stopping, or a warning if it defies its spec.

    The old status sticks at startingup when the Go operator restarts, so the last command is
    compared with the machine's real state.
    """
    commands = [
        (sent, on)
        for name, on in (("lastStartupTime", True), ("lastShutdownTime", False))
        if (sent := _time_at(slot, "status", name))
    ]
    progress = text_at(slot, "status", "progress")
    if progress in ("startingup", "shuttingdown"):
        created = _time_at(slot, "metadata", "creationTimestamp") or now
        commands = [(max(commands)[0] if commands else created, progress == "startingup")]
    sent, on = max(commands, default=(now, up))
    if on != up and now < (end := sent + _LONGEST_TRANSITION):
        problem = f"its machine is {'starting' if on else 'shutting down'}"
        wait = f"wait until its Node is {'Ready' if on else 'Unknown'}"
        yield _finding(slot, problem, f"{wait}, at most until {format_time(end)}")
    elif (wanted := text_at(slot, "spec", "powerState")) and (wanted == "on") != up:
        problem = f"its powerState is {wanted}, and its machine is {'on' if up else 'off'}"
        yield _finding(
            slot,
            problem,
            "the machine stays as it is until cluster-autoscaler scales its group",
            warning=True,
        )


def _check_validity(survey: Survey, namespace: str) -> Iterator[Finding]:
    """Yield an error for whatever the new schema or webhook would refuse after the conversion."""
    converted = [
        Document("", index, applied(manifest, rules.changes(manifest)))
        for index, manifest in enumerate(survey.objects)
    ]
    webhook_hint = "".join(
        f" (with the Go operator stopped, first delete its {title(manifest)})"
        for manifest in survey.webhooks
    )
    for located in check.everything(converted, namespace).findings if converted else ():
        if not (finding := located.finding).warning:
            remedy = f"{finding.remedy}, in the cluster and in your files{webhook_hint}"
            yield _with_subject(survey.objects[located.line], replace(finding, remedy=remedy))


def _deleted_with(release: Release, kind: str, namespace: str, name: str) -> bool:
    """Return whether `helm uninstall` of the release would delete this object."""
    return any(
        (manifest.get("kind"), place(manifest)[1]) == (kind, name)
        and namespace in ("", place(manifest)[0] or release.namespace)
        and at(manifest, "metadata", "annotations", KEEP) != "keep"
        for manifest in release.objects
    )


def _referenced_objects(slot: Json) -> Iterator[tuple[str, str, str]]:
    """Yield the field, kind and name of each object that the slot's power pods refer to."""
    for pod in rules.POD_SPECS:
        if account := text_at(slot, "spec", pod, "serviceAccount"):
            yield f"spec.{pod}.serviceAccount", "ServiceAccount", account
        for volume in list_at(slot, "spec", pod, "volumes"):
            for key, kind in (("secretName", "Secret"), ("configMapName", "ConfigMap")):
                if name := text_at(volume, key):
                    yield f"spec.{pod}.volumes", kind, name


def _check_uninstall(survey: Survey) -> Iterator[Finding]:
    """Yield an error for each CRD, namespace or object that would go with the old release."""
    namespaces = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        for name in sorted({place(manifest)[0] for manifest in survey.objects})
    ]
    for release in survey.releases:
        command = f"`helm uninstall {release.name}` would delete it"
        for crd in survey.crds:
            if _deleted_with(release, crd["kind"], *place(crd)):
                remedy = "upgrade that release with `--reuse-values --set crd.keep=true`"
                yield _finding(crd, f"{command}, and all objects of its kind", remedy)
        for manifest in (*namespaces, *survey.objects):
            if _deleted_with(release, manifest["kind"], *place(manifest)):
                remedy = f"annotate it `{KEEP}: keep` in that release's chart, and upgrade"
                yield _finding(manifest, command, remedy)


def _check_dependencies(survey: Survey, slot: Json) -> Iterator[Finding]:
    """Yield a finding for each object that a power pod needs, and that is or will be gone."""
    namespace = place(slot)[0]
    # Argo CD and kustomize leave no record of a release, but the account is the Deployment's.
    operators = {
        (place(manifest)[0], text_at(manifest, "spec", "template", "spec", "serviceAccountName"))
        for manifest in survey.deployments
    } | {(namespace, rules.OLD_ACCOUNT)}
    for field, kind, name in _referenced_objects(slot):
        account = kind == "ServiceAccount"
        if (account and name != "default" and (namespace, name) in operators) or any(
            _deleted_with(release, kind, namespace, name) for release in survey.releases
        ):
            remedy = rules.OWN_ACCOUNT if account else "name a copy of your own"
            webhook_hint = "".join(
                f" (first delete the {title(manifest)})" for manifest in survey.webhooks
            )
            yield _finding(
                slot,
                f"{field}: {kind} {name} is deleted with the Go operator",
                remedy + webhook_hint,
            )
        elif account and (namespace, name) not in survey.accounts:
            problem = f"{field}: there is no ServiceAccount {name}, so the pod cannot start"
            yield _finding(slot, problem, rules.OWN_ACCOUNT, warning=True)


def _check_namespaces(survey: Survey, namespace: str) -> Iterator[Finding]:
    """Yield an error if --namespace holds no slot, or a warning for each object outside it."""
    namespaces = {place(slot)[0] for slot in survey.slots}
    if namespaces and namespace not in namespaces:
        problem = f"there is no slot in {namespace}, but some in {', '.join(sorted(namespaces))}"
        yield Finding((), problem, "give the slots' namespace with --namespace")
        return
    for manifest in survey.objects:
        if place(manifest)[0] != namespace:
            problem = f"it is converted, but an operator in {namespace} does not see it"
            yield _finding(manifest, problem, "move it there", warning=True)


def find(survey: Survey, namespace: str, now: datetime) -> list[Finding]:
    """Return all errors that forbid converting the cluster, and all warnings about it."""
    findings = [
        *_check_operator_stopped(survey, now),
        *_check_power_jobs(survey),
        *_check_namespaces(survey, namespace),
    ]
    for slot in survey.slots:
        findings += _check_transition(slot, is_up(survey.node_of(slot)), now)
        findings += _check_dependencies(survey, slot)
    for manifest in survey.objects:
        cautions = (c for c in rules.cautions(manifest) if c.path[-1] != "serviceAccount")
        findings += (_with_subject(manifest, caution) for caution in cautions)
        if release := text_at(manifest, "metadata", "annotations", RELEASE_NAME):
            problem = f"Helm has it on record as {check.OLD_VERSION}, in the release {release}"
            remedy = "correct that record with the mapkubeapis plugin before its next upgrade"
            findings.append(_finding(manifest, problem, remedy, warning=True))
    return [*findings, *_check_validity(survey, namespace), *_check_uninstall(survey)]

"""What stands in the way of converting a cluster, and what its administrator should know."""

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
# The Go operator gives a transition up as stuck after this long.
_LONGEST_TRANSITION = timedelta(minutes=15)


def _said(subject: Json, problem: str, remedy: str, warning: bool = False) -> Finding:
    return Finding((), f"{title(subject)}: {problem}", remedy, warning)


def _about(subject: Json, finding: Finding) -> Finding:
    problem = ": ".join(filter(None, (finding.field, finding.problem)))
    return _said(subject, problem, finding.remedy, finding.warning)


def _time(found: Json, *path: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text_at(found, *path)).astimezone(UTC)
    return None


def _operator(survey: Survey, now: datetime) -> Iterator[Finding]:
    running = [found for found in survey.deployments if at(found, "spec", "replicas")]
    pods = [pod for pod in survey.operator_pods if not Pod.model_validate(pod).finished]
    for deployment in running:
        namespace, name = place(deployment)
        remedy = f"run `kubectl -n {namespace} scale deployment {name} --replicas=0`"
        yield _said(deployment, "the Go operator still runs", remedy)
    for pod in () if running else pods:
        remedy = "wait until it is gone, or delete it with --force if its node is off"
        yield _said(pod, "the Go operator still runs", remedy)
    for lease in () if running or pods else survey.leases:
        renewed = _time(lease, "spec", "renewTime")
        seconds = at(lease, "spec", "leaseDurationSeconds") or 0
        if renewed and now < renewed + timedelta(seconds=seconds):
            problem = "the Go operator renewed it a moment ago"
            yield _said(lease, problem, f"stop it, wherever it runs, and wait {seconds}s")


def _power_jobs(survey: Survey) -> Iterator[Finding]:
    active = [job for job in survey.jobs if not Job.model_validate(job).verdict]
    for job in active:
        namespace, name = place(job)
        remedy = f"wait until it ends, or run `kubectl -n {namespace} delete job {name}`"
        yield _said(job, "it can still switch a machine", remedy)
    told = {at(job, "metadata", "uid") for job in active}
    for raw in survey.power_pods:
        pod = Pod.model_validate(raw)
        if not (pod.finished or any(owner.uid in told for owner in pod.metadata.owner_references)):
            remedy = "wait until it ends, or delete it, with --force if its node is off"
            yield _said(raw, "it can still switch a machine", remedy)


def is_up(node: Json | None) -> bool:
    return node is not None and Node.model_validate(node).reporting


def _transition(slot: Json, up: bool, now: datetime) -> Iterator[Finding]:
    """The old status sticks at startingup when its operator restarts, so ask the machine."""
    orders = [
        (sent, on)
        for name, on in (("lastStartupTime", True), ("lastShutdownTime", False))
        if (sent := _time(slot, "status", name))
    ]
    progress = text_at(slot, "status", "progress")
    if progress in ("startingup", "shuttingdown"):
        born = _time(slot, "metadata", "creationTimestamp") or now
        orders = [(max(orders)[0] if orders else born, progress == "startingup")]
    sent, on = max(orders, default=(now, up))
    if on != up and now < (end := sent + _LONGEST_TRANSITION):
        problem = f"its machine is {'starting' if on else 'shutting down'}"
        wait = f"wait until its Node is {'Ready' if on else 'Unknown'}"
        yield _said(slot, problem, f"{wait}, at most until {format_time(end)}")
    elif (wanted := text_at(slot, "spec", "powerState")) and (wanted == "on") != up:
        problem = f"its powerState is {wanted}, and its machine is {'on' if up else 'off'}"
        yield _said(slot, problem, "it stays so until cluster-autoscaler decides", warning=True)


def _faults(survey: Survey, namespace: str) -> Iterator[Finding]:
    """What the new schema or the new webhook would refuse."""
    converted = [
        Document("", index, applied(found, rules.changes(found)))
        for index, found in enumerate(survey.objects)
    ]
    first = "".join(
        f" (with the Go operator stopped, first delete its {title(found)})"
        for found in survey.webhooks
    )
    for located in check.everything(converted, namespace).findings if converted else ():
        if not (finding := located.finding).warning:
            remedy = f"{finding.remedy}, in the cluster and in your files{first}"
            yield _about(survey.objects[located.line], replace(finding, remedy=remedy))


def _goes_with(release: Release, kind: str, namespace: str, name: str) -> bool:
    return any(
        (found.get("kind"), place(found)[1]) == (kind, name)
        and namespace in ("", place(found)[0] or release.namespace)
        and at(found, "metadata", "annotations", KEEP) != "keep"
        for found in release.objects
    )


def _needs(slot: Json) -> Iterator[tuple[str, str, str]]:
    """The field, the kind and the name of each object that the slot's power pods name."""
    for pod in rules.POD_SPECS:
        if account := text_at(slot, "spec", pod, "serviceAccount"):
            yield f"spec.{pod}.serviceAccount", "ServiceAccount", account
        for volume in list_at(slot, "spec", pod, "volumes"):
            for key, kind in (("secretName", "Secret"), ("configMapName", "ConfigMap")):
                if name := text_at(volume, key):
                    yield f"spec.{pod}.volumes", kind, name


def _uninstall(survey: Survey) -> Iterator[Finding]:
    """What removing the old release would take along."""
    homes = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        for name in sorted({place(found)[0] for found in survey.objects})
    ]
    for release in survey.releases:
        command = f"`helm uninstall {release.name}` would delete it"
        for crd in survey.crds:
            if _goes_with(release, crd["kind"], *place(crd)):
                remedy = "upgrade that release with `--reuse-values --set crd.keep=true`"
                yield _said(crd, f"{command}, and all objects of its kind", remedy)
        for found in (*homes, *survey.objects):
            if _goes_with(release, found["kind"], *place(found)):
                remedy = f"annotate it `{KEEP}: keep` in that release's chart, and upgrade"
                yield _said(found, command, remedy)


def _dependencies(survey: Survey, slot: Json) -> Iterator[Finding]:
    namespace = place(slot)[0]
    # Argo CD and kustomize leave no record of a release, but the account is the Deployment's.
    operators = {
        (place(found)[0], text_at(found, "spec", "template", "spec", "serviceAccountName"))
        for found in survey.deployments
    } | {(namespace, rules.OLD_ACCOUNT)}
    for field, kind, name in _needs(slot):
        account = kind == "ServiceAccount"
        if (account and name != "default" and (namespace, name) in operators) or any(
            _goes_with(release, kind, namespace, name) for release in survey.releases
        ):
            remedy = rules.OWN_ACCOUNT if account else "name a copy of your own"
            first = "".join(f" (first delete the {title(found)})" for found in survey.webhooks)
            yield _said(slot, f"{field}: {kind} {name} goes with the Go operator", remedy + first)
        elif account and (namespace, name) not in survey.accounts:
            problem = f"{field}: there is no ServiceAccount {name}, so the pod cannot start"
            yield _said(slot, problem, rules.OWN_ACCOUNT, warning=True)


def _namespaces(survey: Survey, namespace: str) -> Iterator[Finding]:
    homes = {place(slot)[0] for slot in survey.slots}
    if homes and namespace not in homes:
        problem = f"there is no slot in {namespace}, but some in {', '.join(sorted(homes))}"
        yield Finding((), problem, "name that with --namespace")
        return
    for found in survey.objects:
        if place(found)[0] != namespace:
            problem = f"it is converted, but an operator in {namespace} does not see it"
            yield _said(found, problem, "move it there", warning=True)


def find(survey: Survey, namespace: str, now: datetime) -> list[Finding]:
    found = [*_operator(survey, now), *_power_jobs(survey), *_namespaces(survey, namespace)]
    for slot in survey.slots:
        found += _transition(slot, is_up(survey.node_of(slot)), now)
        found += _dependencies(survey, slot)
    for manifest in survey.objects:
        cautions = (c for c in rules.cautions(manifest) if c.path[-1] != "serviceAccount")
        found += (_about(manifest, caution) for caution in cautions)
        if release := text_at(manifest, "metadata", "annotations", RELEASE_NAME):
            problem = f"Helm has it on record as {check.OLD_VERSION}, in the release {release}"
            remedy = "correct that record with the mapkubeapis plugin before its next upgrade"
            found.append(_said(manifest, problem, remedy, warning=True))
    return [*found, *_faults(survey, namespace), *_uninstall(survey)]

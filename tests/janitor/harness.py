"""What the janitor's tests do with a site."""

import json
from contextlib import suppress

from autoscaler.api import janitor, keys
from autoscaler.api.core import NAMESPACES, Event, Node, Pod
from autoscaler.api.janitor import GPUReset, RebootNode
from autoscaler.api.lock import Lock
from autoscaler.api.neighbours import DaemonSet
from autoscaler.kube.errors import ApiError, NotFoundError
from autoscaler.kube.objects import list_of
from autoscaler.lab import manifests
from tests.chart.helm import one, render
from tests.manifests import daemon_set

BOTH = {"janitor": {"enabled": True}, "janitorProvider": {"enabled": True}}
OPERANDS, DEPLOY = "gpu-operator", "nvidia.com/gpu.deploy."
MANAGED = {"app.kubernetes.io/managed-by": "gpu-operator"}
_rendered = []


async def chart(lab):
    if not _rendered:
        _rendered.extend(await render({"global": BOTH}, namespace="here"))
    return json.loads(
        json.dumps(_rendered).replace('"namespace": "here"', f'"namespace": "{lab.namespace}"')
    )


def request(kind, name, node="w1", annotations=None, **spec):
    return {
        "apiVersion": janitor.API_VERSION,
        "kind": kind.resource.kind,
        "metadata": {"name": name, "annotations": annotations or {}},
        "spec": {"nodeName": node, **spec},
    }


def status_and_reason(operation, step):
    condition = operation.state.condition(step)
    return condition and (condition.status, condition.reason)


def with_ipmi(**more):
    return lambda machine: {"ipmi": manifests.ipmi(machine), **more}


class JanitorHarness:
    def __init__(self, lab):
        self.lab = lab
        self.file = lab.site.plane.sandbox.directory / f"{lab.namespace}-config.json"
        lab.operator.flags.append(f"--config={self.file}")
        self.configure()

    async def grant(self):
        """The operator gets what the chart adds for the janitor, and no more."""
        user = {"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": self.lab.namespace}
        for manifest in await chart(self.lab):
            if manifest["metadata"]["name"] == f"{keys.APP}-janitor":
                await self.lab.apply(
                    manifest | ({"subjects": [user]} if "subjects" in manifest else {})
                )

    def configure(self, janitor=None, top=None, **config):
        """For the next start. No reset Job writes to this machine's syslog."""
        job = {"driverRoot": "/", "runtimeClassName": "", "writeSysLogEvent": False}
        controllers = config.setdefault("controllers", {})
        resets = controllers.setdefault("gpuReset", {})
        resets["resetJob"] = job | resets.get("resetJob", {})
        values = {
            "global": {"janitor": {"enabled": True}},
            "janitor": {"config": config, **(janitor or {})},
        }
        self.file.write_text(json.dumps(values | (top or {})))

    async def restart(self):
        await self.lab.operator.process.kill()
        await self.lab.operator.start()

    async def register_webhook(self):
        """The chart's own, pointed at the operator."""
        manifest = one(await chart(self.lab), "ValidatingWebhookConfiguration")
        (hook,) = (hook for hook in manifest["webhooks"] if hook["name"].startswith("janitor."))
        hook["clientConfig"] = {
            "url": f"https://{self.lab.operator.webhook_address}/validate",
            "caBundle": self.lab.site.plane.authority.bundle,
        }
        await self.lab.apply({**manifest, "webhooks": [hook]})
        trial = request(RebootNode, "trial", "nowhere")
        await self.lab.until(lambda: self.refusal(trial), "the webhook to be called")

    async def refusal(self, manifest):
        (kind,) = (k for k in janitor.KINDS if k.resource.kind == manifest["kind"])
        try:
            await self.lab.client.request("POST", kind.resource.path(), manifest, {"dryRun": "All"})
        except ApiError as error:
            return str(error)
        return None

    async def ask(self, kind, name, node="w1", **more):
        await self.lab.apply(request(kind, name, node, **more))

    async def says(self, kind, name, step, text):
        """Wait until this is the condition's reason, or in its message."""

        def test(operation):
            condition = operation.state.condition(step)
            return condition and (text == condition.reason or text in condition.message)

        return await self.lab.sees(kind, name, test, f"{step} to say {text!r}")

    async def ended(self, kind, name):
        def over(operation):
            return operation.complete and not operation.metadata.finalizers

        return await self.lab.sees(kind, name, over, "the end")

    async def outcome(self, kind, name):
        """The reason and message that it ends with."""
        operation = await self.ended(kind, name)
        last = operation.state.condition("Complete" if kind is GPUReset else kind.goal)
        return last.reason, last.message

    async def run(self, kind, name, node="w1", **more):
        await self.ask(kind, name, node, **more)
        return await self.outcome(kind, name)

    async def locks(self):
        return {lock.name: lock.holder for lock in await self.lab.all(Lock) if lock.labels}

    async def announced(self, kind, name, reasons):
        """Events are written in the background."""
        await self.lab.equals(lambda: self._events(kind, name), reasons)

    async def _events(self, kind, name):
        uid = (await self.lab.get(kind, name)).metadata.uid
        query = {"fieldSelector": f"involvedObject.uid={uid}"}
        listed = await self.lab.client.get(Event.resource.path("default"), query)
        return [event["reason"] for event in listed["items"]]

    async def count(self, kind, result):
        labels = f'kind="{kind.resource.kind}",result="{result}"'
        return await self.lab.metric("janitor_operations_total", labels, absent=None)

    async def clear(self):
        """These belong to no namespace, and the operator is no longer there to let go of them."""
        await self.lab.operator.close()
        for kind in janitor.KINDS:
            for operation in await self.lab.all(kind):
                await self.lab.patch(kind, operation.name, {"metadata": {"finalizers": None}})
            await self.lab.client.delete(kind.resource.path())
        await self.lab.client.delete(DaemonSet.resource.path(OPERANDS))

        async def empty():
            pods = await list_of(self.lab.client, Pod, OPERANDS)
            for pod in pods:
                with suppress(NotFoundError):
                    await self.lab.client.patch(pod.path(), {"metadata": {"finalizers": None}})
                    await self.lab.client.delete(pod.path(), {"gracePeriodSeconds": 0})
            return not pods

        await self.lab.until(empty, "the operands to go")

    # The GPU Operator.

    async def deploy_operands(self, apps, node="w1", labels=MANAGED):
        """`apps` has the end of each deploy label, by its `app` label."""
        lab = self.lab
        # The lab never finishes deleting a namespace, so this one stays.
        home = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": OPERANDS}}
        await lab.client.patch(
            NAMESPACES.path(name=OPERANDS), home, "apply", {"fieldManager": "git"}
        )
        for app, suffix in apps.items():
            manifest = daemon_set(app, labels, nodeSelector={DEPLOY + suffix: "true"})
            manifest["metadata"]["namespace"] = OPERANDS
            await lab.apply(manifest)
        on = {DEPLOY + suffix: "true" for suffix in apps.values()}
        await lab.patch(Node, node, {"metadata": {"labels": on}})

        async def running():
            return apps.keys() <= {pod.labels["app"] for pod in await self.operands(node)}

        await lab.until(running, "the operands")

    async def operands(self, node="w1"):
        pods = await list_of(self.lab.client, Pod, OPERANDS)
        return [p for p in pods if p.spec.node_name == node and p.status.phase == "Running"]

    async def deploy_labels(self, node="w1"):
        labels = (await self.lab.node(node)).labels
        return {k.removeprefix(DEPLOY): v for k, v in labels.items() if k.startswith(DEPLOY)}

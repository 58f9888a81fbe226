"""A machine's kubelet. It sends no heartbeats, but tells the node controller when they stop."""

from autoscaler.api import keys
from tests.simulator.kubernetes import facts
from tests.simulator.kubernetes.containers import Container
from tests.simulator.kubernetes.controller import Controller
from tests.simulator.table import deleting, finished, key_of, name_of, uid_of

CAPACITY = {"cpu": "4", "memory": "16Gi", "pods": "110"}
_LONGEST_BACKOFF_SECONDS = 25


class Kubelet(Controller):
    """Registers its Node once in each run, reports its status, and runs the pods bound to it."""

    def __init__(self, world, machine):
        super().__init__(world.loop, world.api, world.random)
        self.world, self.machine = world, machine
        self.running = False
        self.connected = False
        self.containers = {}
        self._registered = False
        self._not_ready = None
        self._connecting = self._becoming_ready = None
        self._failing_since = None
        self.api.outage_listeners.append(self.check_connection)
        self.api.nodes.listeners.append(self._node_changed)
        self.api.pods.listeners.append(self._pod_changed)

    def start(self, resume=False):
        """Start the kubelet's process or, with `resume`, let the suspended one carry on."""
        self.running, self._failing_since, self._not_ready = True, None, None
        if not resume:
            self._registered, self._not_ready = False, "container runtime network not ready"
            self._becoming_ready = self.loop.call_later(self.random.uniform(1, 15), self._be_ready)
        self.check_connection()

    def stop(self):
        """End the kubelet's process. Its containers go on running."""
        self.running = False
        if self._becoming_ready:
            self._becoming_ready.cancel()
        self.check_connection()

    def restart(self):
        """Restart the process if the cluster's system runs, so that it registers its Node."""
        self._registered = False
        if self.machine.runs_the_cluster_system:
            self.stop()
            self.start()

    def announce_shutdown(self):
        if self._becoming_ready:
            self._becoming_ready.cancel()
        self._not_ready = "node is shutting down"
        for container in list(self.containers.values()):
            container.terminate()
        self.changed()

    def lose_containers(self):
        for container in list(self.containers.values()):
            container.kill()
        self.containers.clear()

    def changed(self):
        if self.connected:
            self.queue(None)

    def check_connection(self):
        """Drop the connection if it cannot work any more, or make one after a back-off."""
        if self.running and self.machine.online and self.api.up:
            if not (self.connected or self._connecting):
                failed_for = self.loop.time() - (self._failing_since or self.loop.time())
                backoff = self.random.uniform(0.1, 1) * min(
                    failed_for + 1, _LONGEST_BACKOFF_SECONDS
                )
                self._connecting = self.loop.call_later(backoff, self._connect)
            return
        self._failing_since = self._failing_since or self.loop.time()
        if self._connecting:
            self._connecting.cancel()
        if self.connected:
            self.world.node_controller.set_heartbeats(self.machine.name, arriving=False)
        self.connected, self._connecting = False, None
        self.machine.set_reporting(False)

    def _connect(self):
        self.connected, self._connecting, self._failing_since = True, None, None
        self.world.node_controller.set_heartbeats(self.machine.name, arriving=True)
        self.sync(None)

    def _be_ready(self):
        self._not_ready = None
        self.changed()

    def _node_changed(self, old, new):
        if old and name_of(old) == self.machine.name and old["status"] != (new or {}).get("status"):
            self.changed()

    def _pod_changed(self, old, new):
        if (new or old)["spec"].get("nodeName") == self.machine.name:
            self.changed()

    def sync(self, _):
        if not self.connected:
            return
        node = self.api.nodes.get(self.machine.name)
        if node is None and not self._registered:
            node = self._register()
        self._registered = True
        pods = {uid_of(pod): pod for pod in self.world.pods_on[self.machine.name]}
        self.machine.set_reporting(node is not None)
        if node:
            self._report(node)
        for uid, container in list(self.containers.items()):
            if uid not in pods:
                container.terminate()
                if container.state == "terminated":
                    del self.containers[uid]
        for pod in pods.values():
            self._sync_pod(pod, node)

    def _register(self):
        name = self.machine.name
        labels = {keys.HOSTNAME: name, keys.OS: "linux", keys.ARCH: "amd64"}
        taints = [{"key": keys.NOT_READY, "effect": "NoSchedule"}]
        if self.machine.wiring is None:
            labels[keys.CONTROL_PLANE] = "true"
            taints.append({"key": keys.CONTROL_PLANE, "effect": "NoSchedule"})
        status = {"capacity": CAPACITY, "allocatable": CAPACITY, **self._status({})}
        metadata = {"name": name, "labels": labels}
        return self.api.nodes.create(
            {"metadata": metadata, "spec": {"taints": taints}, "status": status}
        )

    def _status(self, before):
        """Return what the kubelet reports. `before` is the Node's present Ready condition."""
        truth = "False" if self._not_ready else "True"
        since = before["lastTransitionTime"] if before.get("status") == truth else None
        ready = {
            "type": "Ready",
            "status": truth,
            "reason": "KubeletNotReady" if self._not_ready else "KubeletReady",
            "message": self._not_ready or "kubelet is posting ready status",
            "lastTransitionTime": since or self.api.timestamp(),
        }
        pods = [c.pod for c in self.containers.values() if c.state != "terminated"]
        return {
            "conditions": [ready],
            "nodeInfo": {"bootID": self.machine.boot.id},
            "volumesInUse": [volume for pod in pods for volume in facts.volumes_of(pod)],
        }

    def _report(self, node):
        status = self._status(facts.ready_condition(node))
        if any(node["status"].get(field, []) != value for field, value in status.items()):
            self.api.nodes.patch(key_of(node), {"status": status}, "status")

    def _sync_pod(self, pod, node):
        if not finished(pod):
            if (container := self.containers.get(uid_of(pod))) is None:
                if not deleting(pod) and (self._not_ready or node is None):
                    return
                container = self.containers[uid_of(pod)] = Container(self, pod)
                container.prepare()
            if deleting(pod):
                container.terminate()
            if container.started_at and not (container.announced or container.is_workload):
                container.announced = True
                path = f"spec.containers{{{pod['spec']['containers'][0]['name']}}}"
                self.emit_event(pod, "Normal", "Started", "Started container", fieldPath=path)
            pod = self.api.pods.patch(key_of(pod), {"status": container.status()}, "status")
        if finished(pod) and deleting(pod):
            self.api.pods.delete(key_of(pod), {"gracePeriodSeconds": 0})

"""The container of a pod, from its kubelet's first sight of the pod to the container's end."""

from tests.simulator.kubernetes import facts
from tests.simulator.table import name_of

_LOST = {"reason": "ContainerStatusUnknown", "exitCode": 137}
KILLED, TERMINATED = 137, 143


class Container:
    """One pod's container. It runs `world.program_for(container)`, or else until it is stopped."""

    def __init__(self, kubelet, pod):
        self.pod = pod
        self.host = kubelet.machine
        self.is_workload = not facts.is_power_pod(pod)
        self.state = "waiting"
        self.details = {"reason": "ContainerCreating"}
        self.started_at = None
        self.announced = False
        """Whether the Event that says that it has started has been written."""
        self._kubelet, self._world = kubelet, kubelet.world
        self._ran_before = pod["status"]["phase"] == "Running"
        self._timer = self._program = None
        self._stopping = False

    def status(self):
        """Return the pod's status, as its kubelet reports it."""
        container = {
            "name": self.pod["spec"]["containers"][0]["name"],
            "state": {self.state: self.details},
        }
        if self.started_at:
            container["containerID"] = f"containerd://{name_of(self.pod)}"
        elif self._ran_before:
            container["lastState"] = {"terminated": _LOST}
        phase = {"waiting": "Pending", "running": "Running"}.get(self.state)
        phase = phase or ("Failed" if self.details["exitCode"] else "Succeeded")
        return {"phase": phase, "containerStatuses": [container]}

    def prepare(self):
        """Pull the image, and start. A pod that may not restart is lost after a reboot."""
        if self._ran_before and self.pod["spec"].get("restartPolicy") == "Never":
            self.kill()
            return
        stall = self._world.take_stall(self.pod)
        if stall and stall.visible:
            self.details = {"reason": "ErrImagePull", "message": "the registry does not answer"}
        seconds = self._world.random.uniform(0.5, 4) + (stall.seconds if stall else 0)
        self._timer = self._world.loop.call_later(seconds, self._start)

    def _start(self):
        world = self._world
        if not self._kubelet.running or not self.host.online:
            # No image can be pulled now. The kubelet hears of a deletion before its next try.
            self._timer = world.loop.call_later(30, self._start_when_in_touch)
            return
        self.state, self.started_at = "running", world.loop.time()
        self.details = {"startedAt": world.api.timestamp()}
        if self.is_workload:
            self.host.start_workload(self.pod)
        self._kubelet.changed()
        self._program = world.program_for(self)

    def _start_when_in_touch(self):
        if self._kubelet.connected:
            self._timer = self._world.loop.call_later(1, self._start)
        else:
            self._timer = self._world.loop.call_later(30, self._start_when_in_touch)

    def terminate(self):
        """Stop as the kubelet does for a deleted pod: SIGTERM, and SIGKILL after the grace."""
        if self.state == "waiting":
            self.kill()
        elif self.state == "running" and not self._stopping:
            self._stopping = True
            seconds = 30 if self._program else self._world.random.uniform(0.5, 30)
            self._timer = self._world.loop.call_later(seconds, self.kill)
            if self._program:
                self._program.terminate()

    def kill(self):
        if self._program:
            self._program.kill()
        self.exit(KILLED)

    def exit(self, code, message=""):
        if self.state == "terminated":
            return
        if self._timer:
            self._timer.cancel()
        ended = {"exitCode": code, "reason": "Error" if code else "Completed", "message": message}
        self.details = self.details | ended if self.started_at else _LOST
        self.state, self._program = "terminated", None
        self.host.end_workload(self.pod)
        self._kubelet.changed()

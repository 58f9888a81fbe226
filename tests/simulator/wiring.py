"""How a machine is switched and read, written as words such as "wol ssh plug state meter cut"."""

from autoscaler.api import keys

PARTS = {
    "ipmi": "a BMC, through the ipmi driver",
    "redfish": "a BMC, through the redfish driver",
    "wol": "the wakeOnLan driver",
    "ssh": "the ssh driver",
    "manual": "the manual driver",
    "plug": "http.startup and http.cut switch a relay in the machine's supply",
    "cutter": "the same relay, with no http.startup",
    "button": "http.startup and http.shutdown press the power button, and http.cut holds it down",
    "hypervisor": "http.startup, http.shutdown and http.cut each do only what they say",
    "state": "http.state, which reads the relay if there is one, and otherwise the machine",
    "meter": "http.meter",
    "cut": "allowPowerCut",
    "own-startup": "a startupPodSpec that does nothing to a machine that is on",
    "own-shutdown": "a shutdownPodSpec that does nothing to a machine that is off",
    "toggle-startup": "a startupPodSpec that presses the power button",
    "toggle-shutdown": "a shutdownPodSpec that presses the power button",
    "suspend": "the command of ssh or of own-shutdown suspends to RAM",
    "announce": "the kubelet says that its node is shutting down",
}
OFF_BELOW_WATTS = 5

_HTTP_REQUESTS = {
    "plug": {"startup": "relay-on", "cut": "relay-off"},
    "cutter": {"cut": "relay-off"},
    "button": {"startup": "press", "shutdown": "press", "cut": "cut"},
    "hypervisor": {"startup": "on", "shutdown": "off", "cut": "cut"},
}
_OWN_PODS = {
    "own-startup": ("startupPodSpec", "on"),
    "toggle-startup": ("startupPodSpec", "press"),
    "own-shutdown": ("shutdownPodSpec", "off"),
    "toggle-shutdown": ("shutdownPodSpec", "press"),
}
# These follow the documented precedence of own pods and drivers.
_STARTERS = ("own-startup", "toggle-startup", "wol", "ipmi", "redfish", "plug", "button")
_STOPPERS = ("own-shutdown", "toggle-shutdown", "ssh", "ipmi", "redfish", "button")
_CUTTERS = ("ipmi", "redfish", *_HTTP_REQUESTS)


class Wiring:
    """A set of PARTS. `starter`, `stopper` and `cutter` name the part that does each job."""

    def __init__(self, words):
        self.parts = words.split()
        if unknown := [part for part in self.parts if part not in PARTS]:
            raise ValueError(f"{unknown[0]} is no part of a wiring: use {', '.join(PARTS)}")
        self.starter = self._first(*_STARTERS, "hypervisor", "manual")
        self.stopper = self._first(*_STOPPERS, "hypervisor", "manual")
        self.cutter = self._first(*_CUTTERS) if "cut" in self else None
        self.has_relay = bool(self._first("plug", "cutter"))
        self.has_reader = bool(self._first("ipmi", "redfish", "ssh", "state", "meter"))

    def __contains__(self, part):
        return part in self.parts

    def __str__(self):
        return " ".join(self.parts)

    def _first(self, *parts):
        return next((part for part in parts if part in self.parts), None)

    @classmethod
    def draw(cls, random):
        """Return any mix of parts with which a machine can both sleep and be woken."""

        def maybe(chance, *parts):
            return [random.choice(parts)] if random.random() < chance else []

        while True:
            http = maybe(0.6, "plug", "plug", "plug", "cutter", "button", "button", "hypervisor")
            parts = [
                *maybe(0.25, "ipmi", "redfish"),
                *maybe(0.3, "wol"),
                *maybe(0.55, "ssh"),
                *(http and [*http, *maybe(0.6, "state"), *maybe(0.45, "meter")]),
                *maybe(0.6, "cut"),
                *maybe(0.2, "own-startup", "toggle-startup"),
                *maybe(0.2, "own-shutdown", "own-shutdown", "toggle-shutdown"),
                *maybe(0.06, "manual"),
                *maybe(0.4, "announce"),
            ]
            wiring = cls(" ".join(parts))
            if wiring.starter == "wol" and wiring.stopper in ("ssh", "own-shutdown"):
                wiring.parts += maybe(0.3, "suspend")
            if wiring.starter and wiring.stopper and (wiring.starter != "plug" or wiring.cutter):
                return wiring

    def slot_spec(self, name):
        """Return the fields of the slot's spec that say how the machine of this name is powered."""
        host, login = f"{name}.invalid", {"username": "power", "secretName": "power"}
        drivers = {
            "ipmi": ("ipmi", {"host": host, **login}),
            "redfish": ("redfish", {"url": f"https://{host}", **login}),
            "wol": ("wakeOnLan", {"mac": "02:00:5e:10:00:01", "address": host}),
            "ssh": ("ssh", {"host": host, "hostKey": "ssh-ed25519 AAAA", **login}),
            "manual": ("manual", {}),
            "cut": ("allowPowerCut", True),
        }
        power = dict(drivers[part] for part in self.parts if part in drivers)
        if device := self._first(*_HTTP_REQUESTS):
            paths = _HTTP_REQUESTS[device]
            power["http"] = http = {key: {"url": f"http://{host}/{paths[key]}"} for key in paths}
            if "state" in self:
                http["state"] = {"url": f"http://{host}/state", "onValue": "on", "offValue": "off"}
            if "meter" in self:
                http["meter"] = {"url": f"http://{host}/meter", "offBelowWatts": OFF_BELOW_WATTS}
        own_pods = (_OWN_PODS[part] for part in self.parts if part in _OWN_PODS)
        spec = {field: {"image": "switch", "command": [verb]} for field, verb in own_pods}
        return spec | ({"power": power} if power else {})


def slot_manifest(machine, group, **spec):
    return {
        "metadata": {"name": machine.name, "labels": {keys.GROUP: group}},
        "spec": {
            "kubernetesNodeName": machine.name,
            "pricing": {"hourlyRate": "0.04", "podRate": "0.001"},
            "nodeCapacity": {"cpu": "4", "memory": "16Gi"},
            **machine.wiring.slot_spec(machine.name),
            **spec,
        },
    }

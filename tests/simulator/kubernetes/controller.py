"""What the stand-ins for Kubernetes' controllers have in common."""


class Controller:
    """Calls `sync(key)` a moment after `queue(key)`, or later if the API server is down then."""

    def __init__(self, loop, api, random):
        self.loop, self.api, self.random = loop, api, random
        self._due = {}
        self._postponed = {}
        api.outage_listeners.append(self._resume)

    def sync(self, key):
        """Do what is due for the key, and queue it again for whatever is due later."""
        raise NotImplementedError

    def queue(self, key, delay=None):
        """Have the key synced within `delay` seconds."""
        delay = self.random.uniform(0.002, 0.05) if delay is None else delay
        when = self.loop.time() + delay
        if key in self._due:
            if self._due[key][0] <= when:
                return
            self._due[key][1].cancel()
        self._due[key] = when, self.loop.call_later(delay, self._run, key)

    def reached(self, key, moment):
        """Return whether the moment has come. If it has not, the key is synced again then."""
        if (left := moment - self.loop.time()) > 0:
            self.queue(key, left)
        return left <= 0

    def _run(self, key):
        del self._due[key]
        if self.api.up:
            self.sync(key)
        else:
            self._postponed[key] = None

    def _resume(self):
        postponed, self._postponed = self._postponed, {}
        for key in postponed:
            self.queue(key, self.random.uniform(0.5, 15))

    def emit_event(self, subject, type_, reason, message, **reference):
        metadata = subject["metadata"]
        about = {"kind": subject["kind"], "name": metadata["name"], "uid": metadata["uid"]}
        event = {
            "metadata": {"name": f"{metadata['name']}.{self.api.version:08x}"},
            "involvedObject": about | reference,
            "type": type_,
            "reason": reason,
            "message": message,
        }
        self.api.events.create(event, metadata["namespace"])

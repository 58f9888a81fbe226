"""Writes the changes in the API server that tell a machine's story into a world's trace."""

from autoscaler.api import janitor, keys
from tests.simulator.kubernetes import facts
from tests.simulator.table import deleting, labels_of, name_of


def _claim(claim):
    status = claim.get("status", {})
    message = next((c["message"] for c in status.get("conditions", ())), "")
    call = claim["spec"].get("request", {}).get("call", "by hand")
    return claim["spec"]["slotRef"]["name"], f"({call}) {status.get('phase', 'new')}: {message}"


def _slot(slot):
    status = slot.get("status", {})
    power = status.get("power", {})
    known = f"power {power.get('state')} by {power.get('source')}"
    reasons = " ".join(condition["reason"] for condition in status.get("conditions", ()))
    return name_of(slot), f"{status.get('phase', 'new')}, {known}, {reasons}"


def _node(node):
    marks = [taint["key"].rpartition("/")[2] for taint in facts.taints_of(node)]
    marks += ["parked"] * (keys.PARKED in node["metadata"].get("annotations", ()))
    return name_of(node), f"Ready={facts.readiness(node)} {' '.join(dict.fromkeys(marks))}"


def _job(job):
    ends = [condition["reason"] for condition in job["status"].get("conditions", ())]
    container = job["spec"]["template"]["spec"]["containers"][0]
    words = [*container.get("command", ()), *container.get("args", ())]
    short = [word.partition("={")[0] for word in words if "=/" not in word and word != keys.APP]
    return labels_of(job).get(keys.JOB_SLOT, ""), " ".join(ends or short)


def _pod(pod):
    host = pod["spec"].get("nodeName", "")
    return labels_of(pod).get(keys.JOB_SLOT, host), f"{pod['status']['phase']} {host}"


def _order(order):
    conditions = order.get("status", {}).get("conditions", ())
    steps = [f"{c['type']}={c['status']} ({c['reason']})" for c in conditions]
    return order["spec"]["nodeName"], " ".join(["forced"] * order["spec"].get("force", 0) + steps)


def follow(api, note):
    """Call `note` with a machine's name and a line of text, for each change that matters."""

    def listener(kind, describe):
        def line(obj):
            name, text = describe(obj)
            return name, f"{kind} {name_of(obj)}{', deleted,' * deleting(obj)} {text}".rstrip()

        def changed(old, new):
            if new is None:
                note(describe(old)[0], f"{kind} {name_of(old)} is gone")
            elif (latest := line(new)) != (old and line(old)):
                note(*latest)

        return changed

    api.claims.listeners.append(listener("claim", _claim))
    api.slots.listeners.append(listener("slot", _slot))
    api.nodes.listeners.append(listener("Node", _node))
    api.jobs.listeners.append(listener("Job", _job))
    api.pods.listeners.append(listener("pod", _pod))
    for kind in (janitor.RebootNode, janitor.TerminateNode):
        api.table(kind.resource).listeners.append(listener("request", _order))

"""Manifests as people write them: each with its verdict, and what must be said about it."""

from dataclasses import dataclass

SLOT = """\
apiVersion: infra.homecluster.dev/v2alpha1
kind: Node
metadata:
  name: w1
  labels: {group: pool}
spec:
  kubernetesNodeName: w1
  pricing: {hourlyRate: "0.04", podRate: "0.001"}
  startupPodSpec: {image: up}
  shutdownPodSpec: {image: down}
"""
GROUP = """\
apiVersion: infra.homecluster.dev/v2alpha1
kind: Group
metadata: {name: pool}
"""
CLAIM = """\
apiVersion: infra.homecluster.dev/v2alpha1
kind: NodeClaim
metadata: {name: mine}
spec:
  slotRef: {name: w1}
"""
FULL_POD = """{image: up,
    env: [{name: A, value: "1"}, {name: B, valueFrom: {secretKeyRef: {name: bmc, key: password}}},
          {name: C, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}],
    envFrom: [{secretRef: {name: bmc}, prefix: X_}],
    resources: {requests: {cpu: 0.1, memory: 16Mi}, limits: {memory: 32Mi}},
    volumes: [{name: key, secret: {secretName: bmc, defaultMode: 0400}}],
    volumeMounts: [{name: key, mountPath: /key, readOnly: true}]}"""


@dataclass(frozen=True)
class Form:
    text: str | bytes
    field: str | None = None
    """The field that is at fault. None if the manifest is accepted."""
    remedy: str = ""
    """Words of `validate` or, for an accepted manifest, of both its and the webhook's warning."""

    @property
    def content(self):
        return self.text if isinstance(self.text, bytes) else self.text.encode()


def slot(line):
    return f"{SLOT}  {line}\n"


def group(line):
    return f"{GROUP}spec:\n  {line}\n"


def rate(value):
    return SLOT.replace('"0.04"', value)


def startup(pod):
    return SLOT.replace("{image: up}", pod)


def labels(count):
    return slot(f"nodeLabels: {{{', '.join(f'k{n}: v' for n in range(count))}}}")


def indented(text):
    return "- " + text.replace("\n", "\n  ").rstrip() + "\n"


THRESHOLD = "scaleDownUtilizationThreshold"
OTHER = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: other}\n"
PASTED_STATUS = "status:\n  powerState: on\n  progress: ready\n  lastClaim: {name: x, at: 1}\n"

FORMS = {
    "bare rate": Form(rate("0.05")),
    "bare zero": Form(rate("0")),
    "bare one": Form(rate("1")),
    "exponent": Form(rate("5e-2")),
    "bare threshold": Form(group(f"{THRESHOLD}: 0.3")),
    "percent": Form(group(f"{THRESHOLD}: 70%")),
    "implied percent": Form(group(f'{THRESHOLD}: "70"'), None, "write 0.7 or 70%"),
    "threshold over 100": Form(group(f"{THRESHOLD}: 170"), THRESHOLD, "or 70%"),
    **{
        f"rate {value}": Form(rate(value), "hourlyRate", "such as 0.04")
        for value in ('"0,04"', '"€0.04"', "-1", "true", "[1]", "{a: 1}", "[]", "{}", '"1\\n"')
    },
    **{
        f"bare label {value}": Form(slot(f"nodeLabels: {{gpu: {value}}}"), "gpu", "quote it")
        for value in ("true", "on", "3", "y", "N", "1e3", "0x1F", "1_000", "089", "1.10")
    },
    **{
        f"text label {value}": Form(slot(f"nodeLabels: {{gpu: {value}}}"))
        for value in ('"true"', "2026-01-31", "1.2.3", "yEs", "!!str 3", '""', "1e", "0x")
    },
    "sexagesimal is text": Form(slot("nodeAnnotations:\n    at: 12:30:45")),
    "bare argument": Form(startup("{image: up, args: [power, on]}"), "args[1]", "quote it"),
    **{f"duration {v}": Form(group(f"drainTimeout: {v}")) for v in ("90s", "1h30m", "1.5h")},
    **{
        f"duration {value}": Form(group(f"drainTimeout: {value}"), "drainTimeout", "such as 90s")
        for value in ("600", "1d", '"600"')
    },
    **{f"size {v}": Form(slot(f"nodeCapacity: {{cpu: {v}}}")) for v in ("1950m", "3.2Gi", 4, 0.5)},
    "size 16GB": Form(slot("nodeCapacity: {memory: 16GB}"), "memory", "16G or 16Gi"),
    "whole float": Form(group("minSize: 2.0")),
    "fraction": Form(group("minSize: 2.5"), "minSize", "whole number"),
    "quoted number": Form(group('minSize: "2"'), "minSize", "no quotes"),
    "negative": Form(group("minSize: -1"), "minSize", "minimum is 0"),
    "choice": Form(group("nodeObject: keep"), "nodeObject", '"Keep"'),
    "full pod": Form(startup(FULL_POD)),
    "unknown pod field": Form(startup("{image: up, hostPID: true}"), "hostPID", "fields here"),
    "two sources": Form(
        startup("{image: up, volumes: [{name: a, secretName: b, configMapName: c}]}"),
        "volumes[0]",
        "exactly one",
    ),
    "mount of nothing": Form(
        startup("{image: up, volumeMounts: [{name: a, mountPath: /a}]}"),
        "volumeMounts[0]",
        "add it",
    ),
    "password": Form(startup("{image: ipmitool, args: [-P, hunter2]}"), None, "in a Secret"),
    "slot before its Group": Form(SLOT.replace("pool", "later"), None, 'no Group "later" yet'),
    "no spec": Form(GROUP),
    "empty spec": Form(f"{GROUP}spec: {{}}\n"),
    "bare spec": Form(f"{GROUP}spec:\n"),
    "bare map": Form(slot("nodeLabels:")),
    "bom": Form(f"\ufeff{SLOT}"),
    "utf-16": Form(SLOT.encode("utf-16")),
    "crlf": Form(f"{OTHER}---\n{SLOT}".replace("\n", "\r\n")),
    "empty documents": Form(f"---\n# nothing\n---\n\n--- # here\n{SLOT}---\n"),
    "list": Form(f"apiVersion: v1\nkind: List\nitems:\n{indented(OTHER)}{indented(SLOT)}"),
    "fault in a list": Form(
        f"apiVersion: v1\nkind: List\nitems:\n{indented(rate('x'))}", "hourlyRate", "0.04"
    ),
    "pasted status": Form(SLOT + PASTED_STATUS),
    "anchors": Form(
        SLOT.replace("{image: up}", "&up {image: up}").replace(
            "{image: down}", "{<<: *up, args: [a]}"
        )
    ),
    "json with tabs": Form(
        '{\n\t"apiVersion": "infra.homecluster.dev/v2alpha1",\n\t"kind": "Group",\n'
        '\t"metadata": {"name": "pool"}\n}\n'
    ),
    "json escapes": Form(
        '{"apiVersion": "infra.homecluster.dev/v2alpha1", "kind": "Group", '
        '"metadata": {"name": "pool", "annotations": {"a": "\\ud83d\\udd0c \\/"}}}'
    ),
    "unknown guard": Form(
        CLAIM.replace("mine", "mine, annotations: {infra.homecluster.dev/override-guards: ceph}"),
        "override-guards",
        "rookCeph",
    ),
    "pod as a line": Form(startup("ipmitool -P hunter2"), "startupPodSpec", "write a mapping"),
    "pod in a list": Form(startup("[{args: [-P, hunter2]}]"), "startupPodSpec", "write a mapping"),
    "value and source": Form(
        startup("{image: up, env: [{name: A, value: b, valueFrom: {fieldRef: {fieldPath: c}}}]}"),
        "env[0]",
        "keep one",
    ),
    "request over limit": Form(
        startup("{image: up, resources: {requests: {cpu: 2}, limits: {cpu: 500m}}}"), "cpu", "lower"
    ),
    "bad account": Form(
        startup("{image: up, serviceAccount: My_SA}"), "serviceAccount", "lower-case"
    ),
    "impossible group": Form(SLOT.replace("pool", "My_Group"), "labels.group", "lower-case"),
    "max size": Form(group("maxSize: 3"), "maxSize", "remove it"),
    "unknown resource": Form(slot("nodeCapacity: {ram: 16Gi}"), None, "use cpu, memory"),
    "generated name": Form(CLAIM.replace("name: mine", "generateName: wake-")),
    "json stream": Form(
        '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}\n'
        '{"apiVersion": "infra.homecluster.dev/v2alpha1", "kind": "Group", '
        '"metadata": {"name": "pool"}, "spec": {"minSize": -1}}\n',
        "minSize",
        "minimum",
    ),
    "mistyped field": Form(slot("nodelabel: {a: b}"), "nodelabel", "did you mean nodeLabels?"),
    "missing field": Form(
        SLOT.replace("  shutdownPodSpec: {image: down}\n", ""), "shutdownPodSpec", "add"
    ),
    "no group": Form(
        SLOT.replace("  labels: {group: pool}\n", ""), "labels.group", "add this label"
    ),
    "long name": Form(SLOT.replace("name: w1", f"name: {'w' * 64}", 1), "metadata.name", "63"),
    "capital name": Form(GROUP.replace("pool", "Pool"), "metadata.name", "lower-case"),
    "64 keys": Form(labels(64)),
    "65 keys": Form(labels(65), "nodeLabels", "keep it to 64"),
    "bad value": Form(slot('nodeLabels: {rack: "a b"}'), "rack", "letters, digits"),
    "long value": Form(slot(f"nodeLabels: {{rack: {'a' * 64}}}"), "rack", "63"),
    "bad key": Form(slot('nodeLabels: {"a b": c}'), "a b", "63 letters"),
    "capitals in a label's prefix": Form(slot("nodeLabels: {A.com/b: c}"), "A.com/b", "lower-case"),
    "capitals in an annotation's": Form(slot("nodeAnnotations: {A.com/b: any text}")),
    "reserved": Form(
        slot("nodeLabels: {kubernetes.io/os: linux}"), "kubernetes.io/os", "remove it"
    ),
    "bad taint": Form(slot("nodeTaints: [{key: a, effect: Never}]"), "effect", "NoSchedule"),
    "time": Form(f"{CLAIM}  holdUntil: 2026-01-31T18:00:00Z\n"),
    "not a time": Form(f"{CLAIM}  holdUntil: 2h\n", "holdUntil", "2026-01-31T18:00:00Z"),
    "no such day": Form(
        f"{CLAIM}  holdUntil: 2026-02-31T18:00:00Z\n", "holdUntil", "write it like"
    ),
}

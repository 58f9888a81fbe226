"""`homelab-autoscaler migrate PATH...`, as a user runs it."""

import json
import os
import re

import pytest
import yaml
from click.testing import CliRunner

from autoscaler.cli import main
from autoscaler.cli.migrate import migrate as command
from tests.harness import ROOT
from tests.migrate import v1alpha1

HEAD = "apiVersion: infra.homecluster.dev/v1alpha1\n"
GROUP = f"{HEAD}kind: Group\nmetadata: {{name: pool}}\n"
SLOT = f"""\
# Büro 🔌
{HEAD}kind: Node
metadata:
  name: w1
  labels: {{group: pool}}
spec:
  kubernetesNodeName: 'w1'   # as it registers
  powerState: "off"
  pricing: {{hourlyRate: "1.50", podRate: "0"}}
  startupPodSpec: &pod
    image: curl
    args:
    - |
      # powerState: on
      wake
  shutdownPodSpec: *pod
"""


def new(text):
    return text.replace("v1alpha1", "v2alpha1")


NEW_SLOT = new(SLOT).replace('  powerState: "off"\n', "")


def run(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)


def converted(content, whole=True):
    """The output, which a second run leaves alone and which `validate` passes."""
    result = run("migrate", "-", stdin=content)
    assert result.exit_code == 0, result.stderr
    again = run("migrate", "-", stdin=result.stdout_bytes)
    assert (again.stdout_bytes, ": change: " in again.stderr) == (result.stdout_bytes, False)
    if whole:
        checked = run("validate", "-", stdin=result.stdout_bytes)
        assert checked.exit_code == 0, checked.output
    return result.stdout_bytes if isinstance(content, bytes) else result.stdout_bytes.decode()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_all_but_the_changes_stays_byte_for_byte(newline, mark, encoding):
    other = "apiVersion:   v1\nkind: Node\nmetadata: {name: w1}\nspec:\n      powerState: on"

    def saved(slot):
        return f"{mark}---\n--- # one\n{slot}\n---\n{other}".replace("\n", newline).encode(encoding)

    assert converted(saved(SLOT)) == saved(NEW_SLOT)


def test_each_change_is_reported_with_its_file_and_line(tmp_path):
    file = tmp_path / "pool.yaml"
    file.write_text(f"{GROUP}spec:\n  maxSize: 5\n---\n{SLOT}")
    lines = run("migrate", tmp_path).stderr.replace(str(file), "").splitlines()
    assert [line.split(": ")[:5] for line in lines if "apiVersion" not in line] == [
        [":5", "change", "Group/pool", "spec.maxSize", "dropped 5"],
        [":15", "change", "Node/w1", "spec.powerState", 'dropped "off"'],
        ["Converted 2 objects in 1 file", "4 changes, 0 warnings"],
    ]


LAYOUTS = {
    "comments stay": (
        "spec:\n  # above\n  maxSize: 3  # beside\n  nodeSelector: # key\n    # in\n"
        "    a: '#no' # value\n  # below\n  minSize: 1\n",
        "spec:\n  # above\n  # beside\n  # key\n  # in\n  # value\n  # below\n  minSize: 1\n",
    ),
    "a spec that is left empty": ("spec: # x\n  name: a\n  maxSize: 3\n", "spec: {} # x\n"),
    "no last line end": ("spec:\n  minSize: 1\n  maxSize: 3", "spec:\n  minSize: 1"),
    "no value": ("spec:\n  nodeSelector:\n  minSize: 1\n", "spec:\n  minSize: 1\n"),
    "flow": ("spec: {name: a, minSize: 1, maxSize: 3}\n", "spec: {minSize: 1}\n"),
    "flow, all of it": ("spec: {name: a, maxSize: 3}\n", "spec: {}\n"),
    "flow over lines": (
        "spec: {\n  name: a, # one\n  minSize: 1, # two\n  maxSize: 3 # three\n}\n",
        "spec: {\n  # one\n  minSize: 1 # two\n  # three\n}\n",
    ),
    "repeated": ("spec:\n  name: a\n  minSize: 1\n  'name': b\n", "spec:\n  minSize: 1\n"),
    "merged": ("spec:\n  <<: {name: a, minSize: 1}\n  name: b\n", "spec:\n  <<: {minSize: 1}\n"),
    "a block scalar": (
        "spec:\n  name: | # head\n    # text\n\n  minSize: 1\n",
        "spec:\n  # head\n\n  minSize: 1\n",
    ),
    "durations": (
        "spec: {scaleDownUnneededTime: '+.5h', scaleDownUnreadyTime: &t 1.m2µs}\n",
        "spec: {scaleDownUnneededTime: '0.5h', scaleDownUnreadyTime: &t 1m2us}\n",
    ),
    "thresholds": (
        'spec: {scaleDownUtilizationThreshold: "5e-1", scaleDownGpuUtilizationThreshold: ""}\n',
        'spec: {scaleDownUtilizationThreshold: "0.5", scaleDownGpuUtilizationThreshold: "0"}\n',
    ),
}


@pytest.mark.parametrize(("before", "after"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_field_goes_however_it_is_laid_out(before, after):
    assert converted(GROUP + before) == new(GROUP) + after


def test_a_kept_comment_does_not_become_part_of_a_script_above():
    body = "  shutdownPodSpec:\n    image: a\n    args:\n    - |\n      stop\n"
    slot = SLOT.replace('  powerState: "off"\n', "").replace("  shutdownPodSpec: *pod\n", body)
    assert converted(f"{slot}  powerState: on\n        # why\n") == f"{new(slot)}  # why\n"


def test_an_anchor_on_a_dropped_field_moves_to_its_first_alias():
    spec = "spec:\n  name: &n pool\n  nodeSelector: &s\n    rack: a\n"
    metadata = "metadata: {name: *n, labels: *s, annotations: *s}\n"
    assert converted(f"{HEAD}kind: Group\n{spec}{metadata}").splitlines()[2:] == [
        "spec: {}",
        'metadata: {name: &n pool, labels: &s {"rack": "a"}, annotations: *s}',
    ]


def test_taints_to_remove_go_on_matching_by_key_alone():
    before = """\
  taintsToRemove:
  - effect: NoSchedule
    key: a
    timeAdded: "2025-01-01T00:00:00Z"
  - value: x # why
    effect: ""
    key: b
  - {key: c, effect: NoExecute}
"""
    after = "  taintsToRemove:\n  - key: a\n  - # why\n    key: b\n  - {key: c}\n"
    assert converted(SLOT + before) == NEW_SLOT + after


def test_a_volume_keeps_the_source_that_was_mounted_even_in_a_shared_pod():
    before = """\
    volumes:
    - {name: empty, mountPath: /e}
    - {name: both, mountPath: /b, secretName: s, configMapName: c}
    - name: blank
      mountPath: /c
      secretName: ""
      configMapName: c
"""
    pod = yaml.safe_load(converted(SLOT.replace("    args:", f"{before}    args:")))["spec"]
    assert pod["shutdownPodSpec"]["volumes"] == [
        {"name": "both", "mountPath": "/b", "secretName": "s"},
        {"name": "blank", "mountPath": "/c", "configMapName": "c"},
    ]


@pytest.mark.parametrize(
    "dump",
    [
        yaml.safe_dump,
        json.dumps,
        lambda o: json.dumps(o, indent="\t"),
        lambda o: json.dumps(o, indent=4),
    ],
    ids=["yaml", "json", "tabs", "indented"],
)
def test_an_exported_list_becomes_manifests(dump):
    exported = {**v1alpha1.slot("w1"), "status": v1alpha1.status("shutdown")}
    exported["metadata"] |= {
        "uid": "1",
        "resourceVersion": "2",
        "creationTimestamp": None,
        "managedFields": [{"apiVersion": v1alpha1.VERSION}],
        "ownerReferences": [{"apiVersion": v1alpha1.VERSION, "kind": "Group", "name": "pool"}],
        "annotations": {
            **v1alpha1.LOCKS,
            "note": "🔌",
            "kubectl.kubernetes.io/last-applied-configuration": json.dumps(v1alpha1.slot("w1"))
            + "\n",
        },
    }
    wanted = v1alpha1.slot("w1")
    wanted["metadata"]["annotations"] = {"note": "🔌"}
    del wanted["spec"]["powerState"]

    def listed(slot):
        return dump({"apiVersion": v1alpha1.VERSION, "kind": "NodeList", "items": [slot]})

    assert converted(listed(exported)) == new(listed(wanted))


def test_a_version_that_was_changed_by_hand_loses_only_the_retired_fields():
    taints = "  taintsToRemove: [{key: a, effect: NoSchedule}]\n"
    assert converted(new(SLOT) + taints) == NEW_SLOT + taints


def test_a_patch_that_is_left_empty_does_not_delete_the_spec():
    patch = f"{HEAD}kind: Node\nmetadata: {{name: w1}}\nspec:"
    assert converted(f"{patch}\n  powerState: on\n", whole=False) == f"{new(patch)} {{}}\n"


def test_a_kustomization_goes_on_matching_and_patching():
    before = f"""\
kind: Kustomization
patches:
- target: {{group: infra.homecluster.dev, version: v1alpha1, kind: Node}}
  patch: |-
    {HEAD}    kind: Node
    metadata: {{name: any}}
    spec:
      powerState: "on"
      pricing: {{hourlyRate: "2"}}
- target: {{group: infra.homecluster.dev, version: v1alpha1}}
  patch: '[{{op: replace, path: /spec/powerState, value: "on"}}]'
"""
    other = "- {path: a.yaml, target: {group: example.com, version: v1alpha1}}\n"
    after = new(before).replace('      powerState: "on"\n', "")
    assert converted(before + other, whole=False) == after + other
    report = run("migrate", "-", stdin=before).stderr
    assert "<stdin>:9: change: Node/any: spec.powerState" in report
    assert (
        "<stdin>:12: warning: Kustomization: patches[1].patch: this points to spec.powe" in report
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f'{GROUP}spec: {{scaleDownUtilizationThreshold: "70"}}', '"70" is now 0.7'),
        (f"{GROUP}spec: {{scaleDownUtilizationThreshold: 70%}}", "took it for 0"),
        (SLOT.replace("image: curl", "image: bitnami/kubectl"), "serviceAccount: default"),
        (
            SLOT.replace("    args", f"    serviceAccount: {v1alpha1.OPERATOR}\n    args"),
            "of your own",
        ),
        (SLOT.replace("    args", "    hostNetwork: true\n    args"), "now takes effect"),
        (SLOT.replace("name: w1", "name: ${NAME}"), "placeholder"),
        (f"apiVersion: v1\nkind: ConfigMap\ndata:\n  a: |\n    {HEAD}", "is not converted"),
        ("kind: Application\nspec: {jsonPointers: [/spec/powerState]}", "which is gone"),
        ("a: {{ .Values.a }}\n  b", "render templates"),
    ],
)
def test_what_needs_a_second_look_is_a_warning(text, words):
    result = run("migrate", "-", stdin=text)
    assert result.exit_code == 0
    assert [line for line in result.stderr.splitlines() if ": warning: " in line and words in line]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (SLOT.replace('"1.50"', '"1,50"'), "spec.pricing.hourlyRate: '1,50' is not a rate"),
        (SLOT.replace("group: pool", "a: b"), "metadata.labels.group"),
        (f"{GROUP}spec: {{maxNodeProvisionTime: -1m}}", "not a duration"),
        (f"{GROUP}spec: {{colour: red}}", "spec.colour: there is no such field"),
        (GROUP.replace("Group", "Grup"), "did you mean Group?"),
        (f"{GROUP}spec: {{{{ .Values.a }}}}", "render templates"),
        (json.dumps([v1alpha1.group()]), "kind: List"),
        (
            json.dumps({"apiVersion": "v1", "kind": "list", "items": [v1alpha1.group()]}),
            "kind: List",
        ),
        (f"{HEAD}kind: Group\nspec: &s {{name: pool}}\nmetadata: *s", "write out the aliases"),
        (f"# é\n{GROUP}".encode("latin-1"), "save the file as UTF-8"),
    ],
)
def test_one_file_that_cannot_be_converted_keeps_all_from_being_written(tmp_path, content, words):
    (tmp_path / "a.yaml").write_text(SLOT)
    (tmp_path / "b.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    for flags in ([], ["--in-place"]):
        result = run("migrate", tmp_path, *flags)
        assert (result.exit_code, result.stdout) == (1, "")
        assert re.search(rf"b\.yaml:\d+: error: .*{re.escape(words)}", result.stderr)
    assert (tmp_path / "a.yaml").read_text() == SLOT


def test_in_place_keeps_modes_and_links_and_leaves_other_files_alone(tmp_path):
    pool = tmp_path / "pool"
    pool.mkdir()
    real, link, other = tmp_path / "real.yaml", pool / "link.yaml", pool / "other.yaml"
    real.write_text(SLOT)
    real.chmod(0o640)
    link.symlink_to(real)
    other.write_text(NEW_SLOT)
    inode = other.stat().st_ino
    result = run("migrate", "--in-place", pool, real)
    assert (result.exit_code, result.stdout) == (0, "")
    assert (real.read_text(), real.stat().st_mode & 0o777) == (NEW_SLOT, 0o640)
    assert (link.is_symlink(), other.stat().st_ino) == (True, inode)
    assert sorted(tmp_path.rglob("*")) == [pool, link, other, real]


def test_a_full_disk_leaves_every_file_as_it_was(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / f"{name}.yaml").write_text(SLOT)
    room = [None]

    def fsync(_):
        if not room:
            raise OSError(28, "No space left on device")
        room.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    result = run("migrate", "-i", tmp_path)
    assert (result.exit_code, "b.yaml: No space left" in result.stderr) == (1, True)
    assert [file.read_text() for file in tmp_path.iterdir()] == [SLOT, SLOT]


def test_several_files_are_printed_as_one_stream(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(v1alpha1.group()) + json.dumps(v1alpha1.slot("w2")))
    (tmp_path / "b.yaml").write_text(SLOT.rstrip(), encoding="utf-16")
    output = run("migrate", tmp_path).stdout
    assert [
        converted_object["metadata"]["name"] for converted_object in yaml.safe_load_all(output)
    ] == [
        "pool",
        "w2",
        "w1",
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "name a PATH"),
        (["-", "--in-place"], "drop --in-place"),
        (["-", "--dry-run"], "is for --cluster"),
        (["-", "--cluster"], "takes no PATH"),
        (["--cluster", "--release", "a/b"], "is not a release"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(arguments, words):
    result = run("migrate", *arguments)
    assert (result.exit_code, words in result.stderr) == (2, True)


def test_the_manual_names_every_flag():
    page = (ROOT / "docs" / "migrating.md").read_text()
    flags = [name for option in command.params for name in option.opts if name.startswith("--")]
    assert [flag for flag in flags if f"`{flag}`" not in page] == []

"""The labels for DCGM, the driver and Kata."""

import pytest

from autoscaler.api import keys, labeler
from tests.builders import taint
from tests.labeler.builders import DCGM_3, DCGM_4, Fleet, counts, gpu_node, node, ours, pod

DCGM, DRIVER = {"app": "nvidia-dcgm"}, {"app": "nvidia-driver-daemonset"}
OPERANDS = [pod(DCGM, DCGM_4), pod(DRIVER)]
KATA = {labeler.KATA_RUNTIME: "true"}
ALL = {"dcgm.version": "4.x", "driver.installed": "true", "kata.enabled": "true"}
KEEPING = [{"dcgm": {"mode": mode}} for mode in ("external-hostengine", "embedded-mode")]


def label(key, pods=(), labels=None, **settings):
    return ours(Fleet([], **settings).put(node(labels=labels), pods)).get(key)


@pytest.mark.parametrize(
    ("pods", "version"),
    [
        ([pod(DCGM, DCGM_4)], "4.x"),
        ([pod(DCGM, "sidecar:1", DCGM_3)], "3.x"),
        ([pod({"app": "nvidia-dcgm-dra"}, DCGM_4)], "4.x"),
        ([pod(DCGM, DCGM_3), pod(DCGM, DCGM_4)], "4.x"),
        ([pod(DCGM, DCGM_3), pod(DCGM, DCGM_4, phase="Failed")], "3.x"),
        ([pod(DCGM, "dcgm:latest")], None),
        ([pod(DCGM, "dcgm:40.1")], None),
        ([pod(DCGM, "dcgm-exporter:4.1")], None),
        ([pod({"app": "nvidia-dcgm-exporter"}, DCGM_4)], None),
        ([], None),
    ],
)
def test_the_dcgm_version_comes_from_the_image(pods, version):
    assert label("dcgm.version", pods) == version


def test_dcgm_has_to_be_ready_only_the_first_time():
    fleet, unready = Fleet(), [pod(DCGM, DCGM_4, ready=False)]
    first = fleet.put(node(), unready)
    assert ("dcgm.version" in ours(first), first.annotations) == (False, {})

    ready = fleet.put(first, [pod(DCGM, DCGM_3)])
    assert ready.annotations == {labeler.DCGM_BOOTSTRAPPED: "true"}
    without = fleet.put(ready)
    assert "dcgm.version" not in ours(without)
    assert ours(fleet.put(without, unready))["dcgm.version"] == "4.x"
    assert label("dcgm.version", unready, requireDCGMReadyForBootstrap=False) == "4.x"


@pytest.mark.parametrize("shared", KEEPING)
@pytest.mark.parametrize(("given", "kept"), [("3.x", "3.x"), ("4", None), (None, None)])
def test_with_no_dcgm_pods_a_valid_version_is_kept_and_none_is_made(shared, given, kept):
    labels = given and {labeler.DCGM_VERSION: given}
    assert label("dcgm.version", OPERANDS, labels, shared=shared) == kept


def test_with_no_dcgm_pods_the_labeler_never_fights_a_slot_for_the_version():
    declared = {labeler.DCGM_VERSION: "4.x", labeler.MANAGED: "false"}
    labelled = Fleet(shared=KEEPING[0]).put(node(labels=declared), slot={"nodeLabels": declared})
    assert labelled.labels == declared


@pytest.mark.parametrize(
    ("pods", "installed"),
    [
        ([pod(DRIVER)], "true"),
        ([pod({"k8s-app": "nvidia-driver-installer"})], "true"),
        ([pod({"app": "driver-22.04", "app.kubernetes.io/component": "nvidia-driver"})], "true"),
        ([pod(DRIVER, ready=False), pod(DRIVER)], "true"),
        ([pod(DRIVER, ready=False)], None),
        ([pod({"app": "nvidia-driver-installer"})], None),
        ([], None),
    ],
)
def test_the_driver_is_installed_while_its_pod_is_ready(pods, installed):
    assert label("driver.installed", pods, {labeler.DRIVER_INSTALLED: "stale"}) == installed


@pytest.mark.parametrize(("present", "installed"), [("true", "true"), ("false", None)])
def test_an_assumed_driver_is_on_gpu_nodes_whatever_pods_say(present, installed):
    pods = [pod(DRIVER, ready=not installed)]
    labels = {labeler.GPU_PRESENT: present}
    assert label("driver.installed", pods, labels, assumeDriverInstalled=True) == installed


@pytest.mark.parametrize(
    ("setting", "key", "stock", "result"),
    [
        ("dcgmAppLabel", "app", "nvidia-dcgm", "dcgm.version"),
        ("driverAppLabel", "app", "nvidia-driver-daemonset", "driver.installed"),
        ("gkeInstallerAppLabel", "k8s-app", "nvidia-driver-installer", "driver.installed"),
    ],
)
def test_a_pod_label_that_is_set_replaces_the_stock_one(setting, key, stock, result):
    own = {setting: "one, two,"}
    assert label(result, [pod({key: "two"}, DCGM_4)], **own)
    assert not label(result, [pod({key: stock}, DCGM_4), pod({}, DCGM_4)], **own)


@pytest.mark.parametrize(
    ("value", "enabled"),
    [(v, "true") for v in ("true", "Enabled", "1", "YES")]
    + [(v, "false") for v in ("on", "0", "")],
)
def test_kata_is_told_by_either_label(value, enabled):
    own = {"kataLabelOverride": "example.com/kata"}
    assert label("kata.enabled", labels={labeler.KATA_RUNTIME: value}, **own) == enabled
    both = {labeler.KATA_RUNTIME: "false", "example.com/kata": value}
    assert label("kata.enabled", labels=both, **own) == enabled
    assert label("kata.enabled", labels=both) == "false"


@pytest.mark.parametrize("settings", [{}, {"assumeDriverInstalled": True}, {"shared": KEEPING[1]}])
@pytest.mark.parametrize("annotations", [{}, {keys.PARKED: "true"}])
def test_an_opt_out_strips_what_was_detected_and_freezes_the_counts(settings, annotations):
    fleet = Fleet(**settings)
    labels = {**KATA, labeler.GPU_PRESENT: "true", labeler.DCGM_VERSION: "4.x"}
    assert ALL.items() <= ours(fleet.put(gpu_node("w1", 2, labels=labels), OPERANDS)).items()

    out = gpu_node("w1", 1, labels={labeler.MANAGED: "false"}, annotations=annotations)
    labelled = fleet.change(out, pods=OPERANDS)
    assert (ALL.keys() & ours(labelled).keys(), counts(labelled)) == (set(), (2, 2))


@pytest.mark.parametrize(
    "state",
    [
        {"annotations": {keys.PARKED: "true"}},
        {"taints": [taint(keys.TO_BE_DELETED)]},
        {"ready": "False"},
        {"ready": "Unknown"},
    ],
)
def test_a_machine_keeps_its_labels_from_the_drain_until_it_is_back_in_service(state):
    fleet = Fleet()
    fleet.put(node(labels=KATA), OPERANDS, slot={})
    resting = fleet.change(node(labels={labeler.KATA_RUNTIME: "cleanup"}, **state))
    assert ours(resting) == ALL
    assert ours(fleet.put(node(labels=resting.labels))) == {"kata.enabled": "false"}


def test_an_unready_node_that_is_no_slot_loses_its_labels():
    fleet = Fleet()
    fleet.put(node(), OPERANDS)
    assert ours(fleet.change(node(ready="Unknown"))) == {"kata.enabled": "false"}


def test_what_appears_on_a_resting_machine_is_taken_up():
    fleet = Fleet()
    fleet.put(node(), [pod(DCGM, DCGM_3)], slot={})
    labelled = fleet.change(node(labels=KATA, annotations={keys.PARKED: "true"}), pods=OPERANDS)
    assert ours(labelled) == ALL

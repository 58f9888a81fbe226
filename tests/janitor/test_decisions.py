"""The janitor's decisions, as pure functions."""

from dataclasses import replace
from datetime import timedelta

import pytest

from autoscaler.api import janitor, keys
from autoscaler.api.claim import Action, Stop
from autoscaler.api.config import Config
from autoscaler.api.core import Pod
from autoscaler.api.janitor import GPUReset
from autoscaler.api.janitor_config import LabelSelector, ServiceManager, Ttl
from autoscaler.janitor.policy import operands, reset_job, slots
from autoscaler.janitor.policy.exclusions import why_excluded
from autoscaler.janitor.policy.expiry import expiry
from autoscaler.policy import lockout
from autoscaler.policy.node_group import NodeGroup
from tests import builders
from tests.builders import NOW, after
from tests.janitor.harness import request
from tests.janitor.smi import FIRST, SECOND


def reset(name="r", annotations=None, status=None, **selector):
    manifest = request(GPUReset, name, annotations=annotations, selector=selector or None)
    return GPUReset.model_validate({**manifest, "status": status})


def term(operator, *values):
    return {"matchExpressions": [{"key": "tier", "operator": operator, "values": values}]}


@pytest.mark.parametrize(
    ("selector", "labels", "shown"),
    [
        (
            term("In", "production", "critical"),
            {"tier": "critical"},
            "tier in (critical,production)",
        ),
        (term("In", "critical"), {}, None),
        (term("NotIn", "lab"), {}, "tier notin (lab)"),
        (term("NotIn", "lab"), {"tier": "lab"}, None),
        (term("DoesNotExist"), {}, "!tier"),
        (term("Exists") | {"matchLabels": {"z": "1"}}, {"tier": "", "z": "1"}, "tier,z=1"),
        (term("Exists") | {"matchLabels": {"z": "1"}}, {"tier": ""}, None),
        ({"matchLabels": {"role": ""}}, {}, None),
        ({}, {}, ""),
    ],
)
def test_an_exclusion_is_a_label_selector(selector, labels, shown):
    refusal = why_excluded(builders.node(labels=labels), [LabelSelector.model_validate(selector)])
    assert (refusal and refusal.split("'")[3]) == shown


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({}, after(336 * 3600)),
        ({janitor.TTL: "1h30m"}, after(5400)),
        ({janitor.TTL: "1h", janitor.EXPIRY: "2026-01-01T12:00:05Z"}, after(5)),
        *(({janitor.TTL: ttl}, None) for ttl in ("0", "0s", "-1h", "14d", "")),
        ({janitor.EXPIRY: "soon"}, None),
        ({janitor.PRESERVE: "true"}, None),
    ],
)
def test_what_has_completed_expires_unless_told_otherwise(annotations, expected):
    done = reset(annotations=annotations, status={"completionTime": NOW})
    assert expiry(done, Ttl()) == expected
    assert expiry(done, Ttl(enabled=False)) is expiry(reset(annotations=annotations), Ttl()) is None


def job_with(subject=None, seconds=1500, **values):
    settings = {"config": {"controllers": {"gpuReset": {"resetJob": values}}}}
    config = Config.model_validate(
        {"janitor": settings, "image": {"repository": "ours", "tag": "1"}}
    )
    job = reset_job.manifest(subject or reset(), config, timedelta(seconds=seconds))
    pod = job["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    hosts = {volume["name"]: volume["hostPath"]["path"] for volume in pod["volumes"]}
    mounts = {mount["mountPath"]: hosts[mount["name"]] for mount in container["volumeMounts"]}
    return job, pod, container, mounts


def test_the_job_by_default():
    job, pod, container, mounts = job_with(reset(uuids=[FIRST], pciBusIDs=["0000:02:00.0"]))
    limits = ("activeDeadlineSeconds", "backoffLimit", "ttlSecondsAfterFinished")
    assert [job["spec"][limit] for limit in limits] == [300, 2, 86400]
    assert (pod["runtimeClassName"], pod["tolerations"]) == ("nvidia", [{"operator": "Exists"}])
    assert {variable["name"]: variable["value"] for variable in container["env"]} == {
        "NVIDIA_GPU_RESETS": f"{FIRST},0000:02:00.0",
        "DRIVER_ROOT": "/run/nvidia/driver",
        "WRITE_SYSLOG_EVENT": "true",
    }
    assert mounts == {
        "/dev": "/dev",
        "/run/nvidia/driver": "/run/nvidia/driver",
        "/run/nvidia/driver/sys": "/sys",
        "/run/systemd/journal/dev-log": "/run/systemd/journal/dev-log",
    }
    assert container["resources"]["limits"] == {"cpu": "100m", "memory": "128Mi"}
    assert job_with(seconds=20)[0]["spec"]["activeDeadlineSeconds"] == 20


def test_the_driver_root_decides_the_mounts():
    assert job_with(hostDriverRootPath="/")[3]["/run/nvidia/driver"] == "/"
    _, pod, _, mounts = job_with(driverRoot="/", writeSysLogEvent=False, runtimeClassName="")
    assert (mounts, "runtimeClassName" in pod) == ({"/dev": "/dev", "/sys": "/sys"}, False)


@pytest.mark.parametrize(
    ("repository", "tag", "image", "ours"),
    [
        ("", "", "ours:1", True),
        ("", "2", "ours:2", True),
        ("mirror/ours", "", "mirror/ours:1", True),
        ("ghcr.io/nvidia/nvsentinel/gpu-reset", "", "ours:1", True),
        (
            "ghcr.io/nvidia/nvsentinel/gpu-reset",
            "v1",
            "ghcr.io/nvidia/nvsentinel/gpu-reset:v1",
            False,
        ),
    ],
)
def test_only_an_image_that_has_our_command_is_given_it(repository, tag, image, ours):
    container = job_with(image={"repository": repository, "tag": tag})[2]
    assert (container["image"], "command" in container) == (image, ours)


def test_long_names_give_jobs_of_their_own():
    names = {reset_job.name_for(reset("a" * 100 + end)) for end in "xy"}
    assert [len(name) for name in names] == [63, 63]


def test_only_operands_are_watched_and_only_the_gpu_operators_count():
    manager = operands.resolve(ServiceManager())
    assert operands.selector(manager).startswith("app in (gpu-feature-discovery,nvidia-dcgm,")
    pods = [
        Pod.model_validate({"metadata": {"name": app, "labels": {"app": app}}})
        for app in ("nvidia-dcgm", "nvidia-dcgm-exporter-dra", "nvidia-driver-daemonset")
    ]
    assert operands.present(manager, pods) == ("nvidia.com/gpu.deploy.dcgm-exporter-dra",)
    assert operands.present(operands.resolve(ServiceManager(name="")), pods) == ()


def test_resets_overlap_if_they_may_share_a_gpu():
    first = reset(uuids=[FIRST])
    others = (reset(), reset(uuids=[SECOND, FIRST]), reset(uuids=[SECOND]))
    assert [operands.overlap(first, other) for other in others] == [True, True, False]


IPMI = {"ipmi": {"host": "bmc", "secretName": "bmc"}}


def silent(state, health="offline", cut=False, annotations=None):
    status = {"health": health, "power": {"state": state}}
    slot = builders.slot(status=status, power=IPMI | {"allowPowerCut": cut})
    slot = slot.with_metadata(annotations=annotations or {})
    return builders.view(slot, node=builders.node("Unknown"))


def test_a_machine_that_is_on_without_a_kubelet_is_not_asleep():
    assert [slots.asleep(silent(state)) for state in ("off", "unknown", "on")] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("view", "force", "skipped"),
    [
        (silent("off", cut=True), True, True),
        (silent("unknown", cut=True), False, True),
        (silent("unknown", cut=True), True, False),
        (silent("unknown"), True, True),
        (silent("unknown", "lost"), False, False),
        (silent("on"), False, False),
    ],
)
def test_force_makes_sure_of_a_presumed_sleeper_only_with_a_cut(view, force, skipped):
    assert slots.needs_no_shutdown(view, force) is skipped


@pytest.mark.parametrize(("state", "health"), [("on", "offline"), ("unknown", "lost")])
def test_another_janitor_needs_the_slots_consent_for_a_silent_machine(state, health):
    consent = {janitor.FORCE_WHEN_SILENT: "true"}
    with pytest.raises(slots.FailedError, match="force-when-silent=true"):
        slots.forces_for_another_janitor(silent(state, health))
    consenting = silent(state, health, annotations=consent)
    assert slots.forces_for_another_janitor(consenting)
    assert not slots.forces_for_another_janitor(replace(consenting, node=builders.node()))
    assert not slots.forces_for_another_janitor(silent("off", "lost"))


def other(name, **node):
    return builders.node(**node).with_metadata(name=name)


ROLE = {keys.CONTROL_PLANE: ""}


@pytest.mark.parametrize(
    ("labels", "others", "leaving", "host", "fragment"),
    [
        ({}, [other("a", taints=[builders.taint(keys.CONTROL_PLANE)])], [], "x", None),
        ({}, [other("a")], [], "w1.lan", "this very process"),
        ({}, [other("a")], ["a"], "x", "startup pod"),
        ({}, [other("a", ready="Unknown"), other("b", unschedulable=True)], [], "x", "startup pod"),
        ({}, [other("a", taints=[builders.taint("gpu")])], [], "x", "startup pod"),
        (ROLE, [other("a")], [], "x", "no majority"),
        (ROLE, [other("a", labels=ROLE)], [], "x", "no majority"),
        (ROLE, [other(name, labels=ROLE) for name in "ab"], [], "x", None),
        (ROLE, [other(name, labels=ROLE) for name in "ab"], ["b"], "x", "no majority"),
    ],
)
def test_a_machine_that_its_own_start_depends_on(labels, others, leaving, host, fragment):
    view = builders.view(node=builders.node(labels=labels))
    why = lockout.why_needed(view, [view.node, *others], leaving, [], host, NOW)
    assert fragment in why if fragment else why is None


def first_half(**claim):
    base = builders.claim(call="Reboot", **claim)
    stop = Stop(action=Action.REBOOT, by="RebootNode/r", boot_id="one")
    return base.but(spec=base.spec.but(stop=stop))


def second_half(**claim):
    base = builders.claim("w1-2", call="Reboot", **claim)
    return base.with_metadata(annotations={keys.REBOOT_OF: "one"})


OFF = {"phase": "completed", "reason": "PoweredOff", "finishedAt": NOW}


@pytest.mark.parametrize(
    "claims",
    [
        [first_half()],
        [first_half(reason="Maintenance")],
        [first_half(**OFF)],
        [first_half(**OFF), second_half(phase="pending")],
        [first_half(locks=False, **OFF), second_half(phase="booting")],
        [first_half(locks=False, **OFF), second_half()],
    ],
)
def test_the_sizes_stand_still_through_a_reboot(claims):
    pool = NodeGroup(
        "pool", builders.group(), (builders.view(None, *claims, node=builders.node()),)
    )
    assert (pool.target, pool.max_size) == (1, 1)


def test_a_reboot_succeeds_only_on_a_new_boot_that_is_ready_and_through_the_gate():
    def wait(claim, **node):
        return slots.reboot_wait(builders.view(None, claim, node=builders.node(**node)), "one")

    assert wait(second_half(), boot="two") is None
    assert wait(second_half(), boot="two", ready="False")
    assert wait(second_half(phase="booting"), boot="two")
    with pytest.raises(slots.FailedError, match="did not reboot"):
        wait(second_half())
    with pytest.raises(slots.FailedError, match="was deleted"):
        wait(first_half(deleting=True))

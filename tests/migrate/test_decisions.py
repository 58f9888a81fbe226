"""When a cluster may be converted, and whose each cordon is."""

import json

import pytest

from autoscaler.api import keys
from autoscaler.migrate import plan, preflight, rules
from autoscaler.migrate.discover import Release, Survey
from tests.migrate import v1alpha1


def cluster(ready="Unknown", power="off", status=None, cordoner=None, spec=None, **leftovers):
    slot = {**v1alpha1.slot("w1", power, **spec or {}), "status": status or {}}
    slot["metadata"]["resourceVersion"] = "1"
    managers = [{"manager": cordoner, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}]
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "w1", "managedFields": managers if cordoner else []},
        "spec": {"unschedulable": bool(cordoner)},
        "status": {"conditions": [{"type": "Ready", "status": ready}]},
    }
    return Survey(objects=[slot], nodes={"w1": node}, **leftovers)


def reported(survey, warning=False, namespace=v1alpha1.NAMESPACE):
    findings = preflight.find(survey, namespace, v1alpha1.NOW)
    return " | ".join(str(finding) for finding in findings if finding.warning == warning)


def bodies(survey):
    return [
        w.body for step in plan.steps(survey, keys.APP, v1alpha1.NAMESPACE) for w in step.writes
    ]


@pytest.mark.parametrize(
    ("ready", "progress", "times", "words"),
    [
        ("Unknown", "startingup", {"lastStartupTime": 1}, "is starting"),
        ("False", "shuttingdown", {"lastShutdownTime": 1}, "is shutting down"),
        # The Job has ended, and the machine has yet to follow.
        ("True", "shutdown", {"lastStartupTime": 9, "lastShutdownTime": 1}, "is shutting down"),
        ("Unknown", "ready", {"lastStartupTime": 1, "lastShutdownTime": 9}, "is starting"),
        # The status is stuck.
        ("True", "startingup", {"lastStartupTime": 1}, None),
        ("Unknown", "startingup", {"lastStartupTime": 16}, None),
    ],
)
def test_a_machine_in_transition_is_waited_for_but_not_for_ever(ready, progress, times, words):
    errors = reported(cluster(ready, status=v1alpha1.status(progress, **times)))
    assert words in errors if words else errors == ""


@pytest.mark.parametrize(
    ("ready", "power", "cordoner", "taken"),
    [
        ("Unknown", "off", "manager", True),
        ("Unknown", "off", "cluster-autoscaler", True),
        ("Unknown", "off", "kubectl", True),
        ("True", "on", "manager", True),  # it booted too slowly to be uncordoned
        ("Unknown", "on", "manager", True),  # it never woke
        ("True", "on", "kubectl", False),
        ("True", "off", "kubectl", False),
        ("Unknown", "on", "kubectl", False),  # switched off for repairs
        ("Unknown", "off", None, False),
    ],
)
def test_only_a_cordon_that_the_go_operator_would_lift_becomes_ours(ready, power, cordoner, taken):
    survey = cluster(ready, power, v1alpha1.status("ready", lastShutdownTime=60), cordoner)
    assert (keys.MARKS in json.dumps(bodies(survey))) == taken


def pod(phase):
    head = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "n"}}
    return [{**head, "status": {"phase": phase}}]


def lease(minutes):
    head = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "l"}}
    return [{**head, "spec": {"renewTime": v1alpha1.ago(minutes), "leaseDurationSeconds": 15}}]


def release(kind, name):
    return [Release("go", v1alpha1.NAMESPACE, [{"kind": kind, "metadata": {"name": name}}])]


def startup(**fields):
    return {"startupPodSpec": {"image": "up", **fields}}


MOUNT = startup(volumes=[{"name": "a", "mountPath": "/a", "secretName": "bmc"}])


@pytest.mark.parametrize(
    ("leftovers", "words"),
    [
        ({"deployments": [v1alpha1.deployment(0)], "operator_pods": pod("Running")}, "still runs"),
        ({"deployments": [v1alpha1.deployment(0)], "operator_pods": pod("Failed")}, None),
        ({"leases": lease(0)}, "stop it, wherever it runs"),
        ({"leases": lease(1)}, None),
        ({"power_pods": pod("Pending")}, "can still switch a machine"),
        ({"power_pods": pod("Succeeded")}, None),
        ({"releases": release("Node", "w1")}, "`helm uninstall go` would delete it"),
        (
            {"releases": release("Namespace", v1alpha1.NAMESPACE)},
            "`helm uninstall go` would delete it",
        ),
        ({"releases": release("Secret", "bmc"), "spec": MOUNT}, "Secret bmc is deleted with"),
        ({"releases": release("Secret", "other"), "spec": MOUNT}, None),
        ({"spec": startup(serviceAccount=v1alpha1.OPERATOR)}, "a ServiceAccount of your own"),
        (
            {"releases": release("ServiceAccount", "x"), "spec": startup(serviceAccount="x")},
            "ServiceAccount x is deleted with",
        ),
        (
            {
                "spec": {"pricing": {"hourlyRate": "€1", "podRate": "0"}},
                "webhooks": [v1alpha1.webhook()],
            },
            "delete its ValidatingWebhookConfiguration old",
        ),
    ],
)
def test_what_is_in_the_way_is_named_with_its_remedy(leftovers, words):
    errors = reported(cluster(**leftovers))
    assert words in errors if words else errors == ""


def test_a_wrong_namespace_is_refused():
    assert f"but some in {v1alpha1.NAMESPACE}" in reported(cluster(), namespace="default")


def test_a_missing_account_and_an_order_that_is_dropped_are_warnings():
    warnings = reported(cluster(power="on", spec=startup(serviceAccount="x")), warning=True)
    assert "there is no ServiceAccount x" in warnings
    assert "its powerState is on, and its machine is off" in warnings


def test_a_slot_from_a_chart_of_ones_own_is_a_warning():
    survey = cluster()
    survey.objects[0]["metadata"]["annotations"] = {"meta.helm.sh/release-name": "pool"}
    assert (reported(survey), "in the release pool" in reported(survey, warning=True)) == ("", True)


def test_someone_elses_webhook_in_the_same_configuration_stays():
    shared = v1alpha1.webhook()
    shared["webhooks"].append(other := {**shared["webhooks"][0], "name": "policy.example.com"})
    assert {"webhooks": [other]} in bodies(cluster(webhooks=[shared]))


def test_kubectls_record_of_the_last_apply_is_converted_too():
    survey = cluster()
    survey.objects[0]["metadata"]["annotations"] = {
        rules.LAST_APPLIED: json.dumps(v1alpha1.slot("w1"))
    }
    last = json.loads(bodies(survey)[1]["metadata"]["annotations"][rules.LAST_APPLIED])
    assert (last["apiVersion"], "powerState" in last["spec"]) == (keys.API_VERSION, False)

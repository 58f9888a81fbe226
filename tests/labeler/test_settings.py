"""The labeler's values, in --config, in the chart and in `validate`."""

import json
import subprocess
import sys

import pytest
import yaml

from autoscaler.api import labeler
from autoscaler.api.config import Config
from autoscaler.api.labeler import CountClass, LabelerSettings, Source
from autoscaler.labeler.throttle import Throttle
from autoscaler.policy import node_metadata
from autoscaler.policy.reserved_keys import Field, taken_by_modules
from autoscaler.runtime.address import StartupError
from autoscaler.validate.config import load
from tests import builders
from tests.chart.helm import CHART, OPERATOR, helm, one, render
from tests.cli.test_cli import cli
from tests.labeler.builders import PREFIX, count_class, values
from tests.manual import blocks, page
from tests.programs import assert_modules_exist

ONE = {"currentExpression": "1"}
SOURCE = {"name": "dra", **ONE}
EXAMPLES = [yaml.safe_load(block) for block in blocks(page("labeler"))]


@pytest.fixture
def file(tmp_path):
    def write(content, name="config.yaml"):
        (tmp_path / name).write_text(content if isinstance(content, str) else yaml.dump(content))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "give it a currentExpression, or sources"),
        ({"currentExpression": "1 +"}, "currentExpression: 1:4: Syntax error"),
        ({"currentExpression": "nodes.size()"}, "undeclared reference to 'nodes'"),
        ({"currentExpression": "'8'"}, "it gives string, and must give int"),
        ({**ONE, "sources": [SOURCE]}, "move them into a source"),
        ({"groupingLabels": ["rack"], "sources": [SOURCE]}, "move them into a source"),
        ({"sources": [SOURCE, SOURCE]}, "two sources are named 'dra'"),
        ({"sources": [ONE]}, "sources.0.name: Field required"),
        ({"sources": [{"name": "dra"}]}, "currentExpression: Field required"),
        ({"sources": [{**SOURCE, "currentExpression": ""}]}, "source 'dra': currentExpression"),
        ({"sources": [{**SOURCE, "groupingExpression": "[1]"}]}, "'dra': groupingExpression: it"),
        ({"sources": [{**SOURCE, "driver": "a"}]}, "the keys here are name, resourceSliceDriver"),
        ({**ONE, "labels": {"current": "a"}}, "labels.expected is missing"),
        ({**ONE, "labels": {"current": "a", "expected": "a"}}, "a belongs to labels.current"),
        (
            {**ONE, "labels": {"current": "a b", "expected": "b"}},
            "labels.current: write a label key",
        ),
        ({**ONE, "labels": {"current": "kubernetes.io/a", "expected": "b"}}, "to the kubelet"),
        ({**ONE, "labels": {"current": labeler.KATA_ENABLED, "expected": "b"}}, "detection"),
        ({**ONE, "labels": count_class("nic")["labels"]}, "belongs to the class 'nic'"),
        ({**ONE, "expectedCountOverrides": [{"count": -1}]}, "greater than or equal to 0"),
        ({**ONE, "expectedCountOverrides": [{"matchLabels": {"a": 8}, "count": 1}]}, "quote it"),
        ({**ONE, "groupingLabels": "rack"}, "groupingLabels: write a list"),
    ],
)
def test_a_bad_class_is_refused_with_its_name_and_the_cause(file, fields, cause):
    with pytest.raises(StartupError) as caught:
        load(file(values([count_class("nic", **ONE), count_class("fpga", **fields)])))
    assert ("'fpga'" in str(caught.value), cause in str(caught.value)) == (True, True), caught.value


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (values(2 * [count_class(**ONE)]), "class 'gpu': an earlier class has this name"),
        (values(burst=-1), "labeler.burst"),
        (values(qps="fast"), "labeler.qps"),
        (values(logLevel="loud"), "'debug', 'info', 'warn'"),
        (values(kataLabelOverride="a=b"), "labeler.kataLabelOverride: write a label key"),
        ("labeler:\n  qps:\u00a05", "labeler: replace its non-breaking spaces"),
        ("labeler:\n\tqps: 5", "not readable YAML: line 2: .*never tabs"),
        ("```yaml\nlabeler: {}\n```", "remove the Markdown fence"),
        (values(assumeDriverInstaled=True), "assumeDriverInstalled"),
    ],
)
def test_a_bad_value_is_refused_by_name(file, content, cause):
    with pytest.raises(StartupError, match=cause):
        load(file(content))


def test_a_bad_class_stops_the_operator_before_it_looks_for_a_cluster(file):
    config = file(values([count_class(currentExpression="1 +")]))
    result = cli("run", f"--config={config}", env={"KUBECONFIG": "/no/such/file"})
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "class 'gpu': currentExpression: 1:4: Syntax error" in result.stderr


def test_a_config_is_read_as_helm_reads_it_and_a_lost_block_is_warned_of(file, caplog):
    settings = load(file("\ufeff---\nlabeler: {burst: 1}\nlabeler: {qps: 1e2}\n")).labeler
    assert (settings.burst, settings.qps) == (None, 100)
    (warning,) = caplog.records
    assert "line 3: the key is repeated" in warning.fields["note"]


def test_a_key_with_no_value_is_unset(file):
    sparse = values([count_class(groupingLabels=None, sources=None, **ONE)], dcgmAppLabel=None)
    assert load(file(sparse)) == load(file(values([count_class(**ONE)])))


@pytest.mark.parametrize(
    ("content", "loaded"),
    [
        ({"labeler": values([count_class(**ONE)])["labeler"]}, []),
        (values([]), ["autoscaler.labeler.policy"]),
        (values(), ["autoscaler.labeler.policy", "cel_expr_python"]),
    ],
)
def test_only_what_is_on_is_imported(file, content, loaded):
    program = (
        "import sys, pathlib, autoscaler.manager as operator;"
        "operator.load(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program, file(content)], text=True)
    heavy = ["autoscaler.labeler.controller", "autoscaler.labeler.policy", "cel_expr_python"]
    assert_modules_exist(*heavy)
    assert [name for name in heavy if name in modules.split()] == loaded


@pytest.mark.parametrize(
    ("qps", "burst", "free", "then"),
    [(40, 80, 80, 1 / 40), (0, 0, 10, 1 / 5), (0.5, 1, 1, 2), (-1, 1, 99, 0)],
)
def test_the_throttle_lets_a_burst_through_and_then_paces(qps, burst, free, then):
    throttle = Throttle(qps, burst)
    for now in (100, 1000):
        waits = [throttle.reserve(now) for _ in range(free + 2)]
        assert waits == pytest.approx([0] * free + [then, 2 * then], abs=1e-9)


def test_the_reserved_keys_are_those_that_the_labeler_writes():
    def labels(content):
        taken = taken_by_modules(Config.model_validate(content))
        return {key.removeprefix(PREFIX) for field, key in taken if field is Field.LABELS}

    detected = {"dcgm.version", "driver.installed", "kata.enabled"}
    counts = {f"{c}.count.{part}" for c in ("gpu", "nic") for part in ("current", "expected")}
    own = count_class(labels={"current": "have", "expected": "want"}, **ONE)
    assert labels({}) == set()
    assert labels(values()) == detected | counts
    assert labels(values([own, count_class("nic", enabled=False)])) == detected | {"have", "want"}
    assert labels(values([], {"dcgm": {"mode": "embedded-mode"}})) == detected - {"dcgm.version"}


def test_a_key_declared_before_the_labeler_came_is_handed_over_with_its_value():
    spec = builders.slot(nodeLabels={f"{PREFIX}gpu.count.expected": "4"}).spec
    before = node_metadata.plan(builders.node(), node_metadata.Declaration.of(spec, ())).node
    wanted = node_metadata.Declaration.of(
        spec, (), taken_by_modules(Config.model_validate(values()))
    )
    assert wanted.skipped_keys == spec.node_labels.keys()
    assert node_metadata.plan(before, wanted).node.labels == spec.node_labels


def test_validate_knows_the_reserved_keys_from_a_config(file):
    slot = builders.slot(nodeLabels={labeler.KATA_ENABLED: "true", labeler.MANAGED: "false"})
    spec = slot.spec.model_dump(mode="json", by_alias=True, exclude_unset=True)
    pool = file({**slot.manifest(), "spec": spec}, "pool.yaml")

    def errors(*flags):
        report = json.loads(cli("validate", "-ojson", pool, *flags).stdout)
        return [(f["field"], f["problem"]) for f in report["findings"] if f["severity"] == "error"]

    assert errors() == errors(f"--config={CHART / 'values.yaml'}") == []
    ((field, problem),) = errors(f"--config={file(values())}")
    assert (labeler.KATA_ENABLED in field, "for the labeler" in problem) == (True, True)
    broken = cli("validate", pool, f"--config={file(values([count_class()]))}")
    assert (broken.returncode, "class 'gpu'" in broken.stderr) == (1, True)


async def test_the_manuals_values_mean_the_same_in_the_chart_and_in_config(file):
    shared = {"qps": -1, "burst": 0, "logLevel": "warn", "dcgm": {"mode": "embedded-mode"}}
    big = count_class(expectedCountOverrides=[{"count": 2_000_000}], **ONE)
    rollouts = set()
    for example in (*EXAMPLES, values([big], shared, qps=0.5, burst=0, logLevel="debug")):
        content = {**values(), **example}
        objects = await render(content)
        direct = load(file(content))
        rendered = load(file(one(objects, "ConfigMap")["data"]["config.yaml"]))
        assert (rendered.global_, rendered.labeler) == (direct.global_, direct.labeler)
        rollouts.add(json.dumps(one(objects, "Deployment", OPERATOR)["spec"]["template"]))
    assert len(rollouts) == len(EXAMPLES) + 1


def test_the_manual_names_every_value():
    models = (LabelerSettings, CountClass, Source)
    names = [field.alias for model in models for field in model.model_fields.values()]
    assert [name for name in names if f"`{name}" not in page("labeler")] == []


@pytest.mark.parametrize(
    ("own", "replicas", "resources"),
    [
        ({}, 1, {"requests": {"cpu": "10m", "memory": "110Mi"}, "limits": {"memory": "256Mi"}}),
        (
            {
                "replicaCount": 2,
                "resources": {
                    "requests": {"cpu": "100m", "memory": "128Mi"},
                    "limits": {"cpu": "500m", "memory": "256Mi"},
                },
            },
            2,
            {"requests": {"cpu": "110m", "memory": "238Mi"}, "limits": {"memory": "512Mi"}},
        ),
        (
            {"replicaCount": 0, "resources": {"requests": {"cpu": 0.5, "memory": "1Gi"}}},
            1,
            {"requests": {"cpu": "510m", "memory": "1134Mi"}, "limits": {"memory": "1280Mi"}},
        ),
    ],
)
async def test_the_operators_deployment_makes_room_for_the_labeler(file, own, replicas, resources):
    spec = one(await render(values(**own)), "Deployment", OPERATOR)["spec"]
    assert spec["replicas"] == replicas
    assert spec["template"]["spec"]["containers"][0]["resources"] == resources
    assert load(file(values(**own))).labeler.resources == own.get("resources", {})


async def test_while_it_is_off_its_values_change_nothing():
    own = values(replicaCount=3, resources={"requests": {"cpu": 1}}, qps=1)["labeler"]
    assert await render({"labeler": own}) == await render()


@pytest.mark.parametrize(
    ("own", "named"),
    [({"qbs": 1}, "qbs"), ({"resources": {"requests": {"memory": "1GB"}}}, '"1GB" is not a')],
)
async def test_the_chart_refuses_a_bad_value_by_name(own, named):
    code, output = await helm("template", CHART, "--kube-version=1.34.3", values=values(**own))
    assert (code, named in output) == (1, True), output

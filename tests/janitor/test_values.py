"""NVSentinel's values, in the chart and in --config, and the manual."""

import json
import subprocess
import sys

import pytest
import yaml

from autoscaler.api import keys
from autoscaler.api.janitor import Cause, Step
from autoscaler.janitor.context import EventReason, Result
from autoscaler.runtime.address import StartupError
from autoscaler.validate.config import load
from tests.chart.helm import CHART, OPERATOR, helm, one, render
from tests.chart.test_render import DEFAULTS, changed, grants, leaves
from tests.harness import ROOT

VALUES = ROOT / "tests" / "data" / "nvsentinel-janitor-values.yaml"
THEIRS = yaml.safe_load(VALUES.read_text())
RESET_JOB = ("janitor", "config", "controllers", "gpuReset", "resetJob")


async def test_nvsentinels_values_work_unchanged_in_both_places(tmp_path):
    objects = await render(THEIRS | {"monitoring": {"serviceMonitor": {"enabled": True}}})
    (tmp_path / "config").write_text(one(objects, "ConfigMap")["data"]["config.yaml"])
    rendered, direct = load(tmp_path / "config").janitor, load(VALUES).janitor
    assert rendered.config.but(http_port=8082) == direct.config
    assert (rendered.ttl, rendered.log_level) == (direct.ttl, "info")

    spec = one(objects, "Deployment", OPERATOR)["spec"]
    pod = spec["template"]["spec"]
    (container,) = pod["containers"]
    assert (spec["replicas"], "--health-probe-bind-address=:8082" in container["args"]) == (2, True)
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    at = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    provider = rendered.config.csp_provider
    directory, _, file = provider.auth.token_file.rpartition("/")
    token = {"path": file, "audience": "nvsentinel-csp-provider", "expirationSeconds": 3600}
    assert at[directory]["projected"]["sources"] == [{"serviceAccountToken": token}]
    trusted = at[provider.tls.ca_file.removesuffix("/ca.crt")]
    assert trusted["secret"]["secretName"] == "janitor-provider-grpc-cert"

    certificate = one(objects, "Certificate", f"{keys.APP}-metrics")["spec"]
    assert at[rendered.metrics.tls.cert_dir]["secret"]["secretName"] == certificate["secretName"]
    assert certificate["subject"] == {"organizations": ["NVIDIA"]}
    issuer = one(objects, "Certificate", f"{keys.APP}-webhook")["spec"]["issuerRef"]
    assert (certificate["issuerRef"], one(objects, **issuer)["spec"]) == (
        issuer,
        {"selfSigned": {}},
    )
    assert one(objects, "ServiceMonitor")["spec"]["endpoints"][0]["scheme"] == "https"


async def test_each_part_that_is_off_has_no_crd_no_webhook_and_no_right():
    assert "janitor.dgxc" not in json.dumps(await render())
    serving = await render({"global": {"janitorProvider": {"enabled": True}}})
    assert "janitor.dgxc" not in json.dumps(serving)
    assert {grant[2] for grant in grants(serving, f"{keys.APP}-janitor")} == {"tokenreviews"}
    on = await render({"global": {"janitor": {"enabled": True}}})
    assert sum(manifest["kind"] == "CustomResourceDefinition" for manifest in on) == 6
    assert not {"tokenreviews", "cert-manager.io"} & set(
        json.dumps(on).replace("/", '"').split('"')
    )


def test_the_operator_does_not_import_it_unasked():
    code = "import sys, autoscaler.manager; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in modules if "janitor" in name] == ["autoscaler.api.janitor_config"]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        *(((*RESET_JOB, "driverRoot"), root) for root in ("run", "/run/", "/a/../b", "//a", "")),
        (("janitor", "config", "timeout"), "25"),
        (("janitor", "config", "cspProviderHost"), "https://provider"),
        (("janitor", "config", "nodes", "exclusions"), ["gpu-node-07"]),
        (("janitor", "autoscaling"), {"enabled": True}),
    ],
)
async def test_a_bad_value_is_refused_by_name_in_both_places(tmp_path, path, value):
    values = changed(THEIRS, path, value)
    code, output = await helm("template", CHART, "--kube-version=1.34.3", values=values)
    assert (code, path[-1] in output) == (1, True), output
    (tmp_path / "config").write_text(json.dumps(values))
    with pytest.raises(StartupError, match=".".join(path)):
        load(tmp_path / "config")


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        (("global", "gpuDraEnabled"), True, "runtimeClassName"),
        (("webhook", "enabled"), False, "exclusions"),
        (("janitor", "config", "httpPort"), 8080, "give each its own"),
    ],
)
async def test_the_chart_refuses_values_that_cannot_go_together(path, value, named):
    values = changed(THEIRS, path, value)
    code, output = await helm("template", CHART, "--kube-version=1.34.3", values=values)
    assert (code, named in output) == (1, True), output


def test_the_manual_names_every_reason_and_value():
    page = (ROOT / "docs" / "janitor.md").read_text()
    assert [
        word for word in (*Step, *Cause, *EventReason, *Result) if f"`{word}`" not in page
    ] == []
    own = {part: DEFAULTS[part] for part in ("janitor", "janitorProvider")}
    paths = (path for path, _ in leaves(own) if "resources" not in path)
    assert [path for path in paths if f"{path[-1]}`" not in page] == []


async def test_the_api_server_takes_what_the_chart_renders(lab):
    both = changed(THEIRS, ("global", "janitorProvider", "enabled"), True)
    objects = await render(both | {"networkPolicy": {"enabled": True}}, lab.namespace)
    known = [
        manifest for manifest in objects if not manifest["apiVersion"].startswith("cert-manager")
    ]
    arguments = ("apply", "--server-side", "--force-conflicts", "--dry-run=server", "-f-")
    applied = await lab.kubectl(*arguments, stdin=yaml.dump_all(known))
    assert applied.count("serverside-applied") == len(known)

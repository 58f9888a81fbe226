"""Generated files match their sources. `make generate` rewrites them."""

import subprocess
import sys

import pytest

from autoscaler.api import crd
from tests.harness import ROOT


@pytest.mark.parametrize("directory", ["crds", "charts/homelab-autoscaler/files/crds"])
def test_the_crds_match_the_models(directory):
    files = (ROOT / directory).rglob("*.*")
    assert {str(f.relative_to(ROOT / directory)): f.read_text() for f in files} == crd.files()


def test_every_field_has_a_description():
    def undescribed(schema, path):
        for name, field in schema.get("properties", {}).items():
            if "description" not in field and name != "metadata":
                yield f"{path}.{name}"
            yield from undescribed(field.get("items", field), f"{path}.{name}")

    assert [path for k in crd.KINDS for path in undescribed(crd.schema_of(k), k.__name__)] == []


@pytest.mark.parametrize("proto", ["externalgrpc", "janitor"])
def test_the_grpc_code_matches_the_proto(tmp_path, proto):
    package = "autoscaler/provider/generated"
    outputs = [f"--{kind}_out={tmp_path}" for kind in ("python", "pyi", "grpc_python")]
    source = [f"-I{package}=protos/{proto}", f"protos/{proto}/{proto}.proto"]
    protoc = [sys.executable, "-m", "grpc_tools.protoc"]
    subprocess.run([*protoc, *outputs, *source], cwd=ROOT, check=True)
    fresh = {file.name: file.read_text() for file in (tmp_path / package).iterdir()}
    assert len(fresh) == 3
    assert fresh == {name: (ROOT / package / name).read_text() for name in fresh}

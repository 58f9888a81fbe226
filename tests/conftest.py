"""One control plane for each pytest worker, and a fresh site on it for each test."""

import itertools
import os

import pytest
from hypothesis import settings

from autoscaler.lab import autoscaler
from autoscaler.lab.controlplane import ControlPlane
from autoscaler.lab.site import Site
from tests import summary
from tests.harness import Harness

pytest_plugins = ["tests.speed"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# The suite is bound by the processor, of which Go's collector would take a good share.
os.environ.setdefault("GOGC", "300")
# The operators and commands that tests start must use no old name either.
os.environ["PYTHONWARNINGS"] = "error:Deprecated in homelab-autoscaler:DeprecationWarning"

_sites = itertools.count(1)


def pytest_report_header():
    return f"cluster-autoscaler: {autoscaler.real_binary() or 'the stand-in'}"


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter):
    """As the outermost wrapper, this writes after pytest's own list of failures."""
    yield
    if lines := summary.not_run(terminalreporter.stats):
        terminalreporter.section("not run", yellow=True)
        for line in lines:
            terminalreporter.line(line)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    harness = getattr(item, "funcargs", {}).get("lab")
    if report.failed and harness:
        for log in sorted(harness.site.plane.sandbox.directory.glob(f"{harness.namespace}-*.log")):
            report.sections.append((log.name, "\n".join(log.read_text().splitlines()[-60:])))
    return report


@pytest.fixture(scope="session")
async def plane():
    async with ControlPlane.open() as plane:
        yield plane


@pytest.fixture
async def lab(plane):
    async with Site.open(plane, f"site{next(_sites):03}") as site, Harness.open(site) as harness:
        yield harness
    if hasattr(site.operator, "process"):
        assert "Traceback" not in site.operator.process.output(), site.operator.process.output()

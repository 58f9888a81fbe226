"""The fixture `world`, which scenario.py describes."""

import pytest

from tests.simulator.scenario import Scenario


@pytest.fixture
def world(request):
    """A Scenario. Parametrize it indirectly with a dict to pass options, such as `replicas`."""
    scenario = Scenario(**getattr(request, "param", {}))
    yield scenario
    scenario.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Fail a test in which the judge found a violation. One that expects any takes them out."""
    scenario = item.funcargs.get("world")
    try:
        result = yield
        assert scenario is None or scenario.judge.violations == []
    except BaseException:
        if scenario:
            item.add_report_section("call", "trace", "\n".join(scenario.story()[-150:]))
        raise
    return result

"""What a run of the tests left out, and how to get it."""

import os
from collections import defaultdict

from autoscaler.lab.autoscaler import BINARY_VARIABLE
from tests.programs import IS_NEEDED


def not_run(stats):
    """One line for each remedy. `stats` is the terminal reporter's: its reports, by outcome."""
    lines = _skipped(stats.get("skipped", ()))
    if not os.environ.get(BINARY_VARIABLE):
        lines.append(
            "The real cluster-autoscaler (a stand-in takes its place): "
            f"set {BINARY_VARIABLE} to its path"
        )
    outcomes = ("passed", "failed", "error", "skipped")
    reports = (report for outcome in outcomes for report in stats.get(outcome, ()))
    if not any(report.nodeid.startswith("tests/real/") for report in reports):
        lines.append("tests/real, on real kubelets: run `make test-real` as root")
    return lines


def _skipped(reports):
    """Count the skips by remedy, the largest group first. Any reason but ours stands whole."""
    programs_by_remedy = defaultdict(list)
    for report in reports:
        _, _, reason = report.longrepr
        program, _, remedy = reason.removeprefix("Skipped: ").rpartition(IS_NEEDED)
        programs_by_remedy[remedy].append(program)
    lines = []
    for remedy, programs in sorted(programs_by_remedy.items(), key=_largest_first):
        tests = "1 test" if len(programs) == 1 else f"{len(programs)} tests"
        missing = ", ".join(sorted(set(programs) - {""}))
        lines.append(f"{tests} without {missing}: {remedy}" if missing else f"{tests}: {remedy}")
    return lines


def _largest_first(group):
    remedy, programs = group
    return -len(programs), remedy

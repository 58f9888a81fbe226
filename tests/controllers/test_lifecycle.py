"""The code and the docs know the same stages."""

import re

from autoscaler.controllers.claim import lifecycle
from autoscaler.policy.stages import Stage
from tests.harness import ROOT

STAGE_NAMES = [stage.value for stage in Stage]


def stages_in_table(text):
    """Return the first column of the table whose first heading is Stage."""
    rows = re.search(r"^\| Stage .*\n\|-.*\n((?:\|.*\n)+)", text, re.MULTILINE)[1]
    return [name for row in rows.splitlines() if (name := row.split("|")[1].strip())]


def test_every_stage_has_a_handler():
    assert list(lifecycle.HANDLERS) == list(Stage)


def test_the_docstring_has_a_row_for_every_stage():
    assert stages_in_table(lifecycle.__doc__) == STAGE_NAMES


def test_the_architecture_page_has_a_row_for_every_stage():
    assert stages_in_table((ROOT / "docs/architecture.md").read_text()) == STAGE_NAMES

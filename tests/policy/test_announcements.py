"""Which Nodes have announced a shutdown, and for how long that is remembered."""

import pytest

from autoscaler.api import keys
from autoscaler.policy import announcements, node_marks
from tests import builders
from tests.builders import NOW
from tests.policy.power_cases import ANNOUNCING

TALOS = {keys.TALOS_CORDONED: "true"}
NOTED = announcements.note(builders.node()).annotations
EXPECTED = announcements.expect_silence(ANNOUNCING, False, NOW)


@pytest.mark.parametrize(
    ("node", "in_service", "ends"),
    [
        (ANNOUNCING, False, True),
        (builders.node("False"), True, False),
        (builders.node("Unknown"), True, False),
        (builders.node(annotations=TALOS), True, True),
        (builders.node(annotations=TALOS), False, False),
        (builders.node("Unknown", annotations=NOTED), True, True),
        (builders.node("Unknown", annotations=NOTED, boot="two"), True, False),
        (EXPECTED, False, True),
        # The announcement was waited out, and the machine is still there.
        (node_marks.forget_stop(EXPECTED), True, False),
    ],
)
def test_which_nodes_end_their_claim(node, in_service, ends):
    assert announcements.ends_the_claim(node, in_service) is ends


@pytest.mark.parametrize(
    ("ready", "annotations", "remembered"),
    [("Unknown", {}, True), ("False", {}, True), ("True", TALOS, True), ("True", {}, False)],
)
def test_an_announcement_is_forgotten_once_the_node_is_well(ready, annotations, remembered):
    node = announcements.forget_if_over(builders.node(ready, annotations=NOTED | annotations))
    assert announcements.was_announced(node) is remembered

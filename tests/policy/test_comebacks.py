"""When a machine that is found running counts as having come back by itself."""

from datetime import timedelta

import pytest

from autoscaler.api import keys
from autoscaler.policy import comebacks
from tests import builders
from tests.builders import NOW


@pytest.mark.parametrize(
    ("reason", "earlier", "minutes_asleep", "expected"),
    [
        ("BootedAgain", None, 0, (1, timedelta(minutes=10))),
        ("BootedAgain", 4, 0, (5, timedelta(minutes=160))),
        ("BootedAgain", 1000, 0, (1001, timedelta(hours=24))),
        ("PoweredOff", None, 2, (1, None)),
        ("PoweredOff", 1, 2, (2, timedelta(minutes=20))),
        ("PoweredOff", 4, 60, None),
        ("MachineGone", 4, 0, None),
        ("ShutDownByHand", 4, 0, None),
    ],
)
def test_a_boot_soon_after_our_shutdown_is_counted_and_held(
    reason, earlier, minutes_asleep, expected
):
    last = {"name": "w1-1", "phase": "completed", "reason": reason, "releasedAt": NOW}
    status = builders.slot(status={"lastClaim": last, "unaskedBoots": earlier}).status
    comeback = comebacks.judge(status, timedelta(minutes=minutes_asleep))
    assert (comeback and (comeback.times, comeback.hold)) == expected


@pytest.mark.parametrize(
    ("text", "count"), [("3", 3), ("", None), ("-1", None), ("many", None), ("9" * 5000, None)]
)
def test_a_count_that_someone_has_edited_is_ignored(text, count):
    claim = builders.claim().with_metadata(annotations={keys.UNASKED_BOOTS: text})
    assert comebacks.count_on(claim) == count

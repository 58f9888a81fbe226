"""The record that tells a restored operation from a new one."""

import pytest

from autoscaler.api import janitor
from autoscaler.api.janitor import RebootNode
from autoscaler.janitor.policy import progress
from tests.builders import NOW
from tests.janitor.harness import request


def reboot(status=None, annotations=None):
    manifest = request(RebootNode, "r", annotations=annotations) | {"status": status}
    return RebootNode.model_validate(manifest).with_metadata(uid="first")


def restored(operation):
    return operation.but(status=None).with_metadata(uid="second")


def test_an_operation_that_the_first_release_finished_is_marked_at_first_sight():
    finished = reboot({"completionTime": NOW, "bootID": "one"})
    marked = progress.recorded(finished)
    assert (progress.is_restored(marked), progress.recorded(marked)) == (False, marked)
    copy = progress.recorded(restored(marked))
    assert progress.is_restored(copy)
    assert progress.with_recorded_end(copy).status == finished.status


def test_an_operation_that_only_waited_is_known_as_restored_and_has_no_end():
    copy = restored(progress.recorded(reboot()))
    assert (progress.is_restored(copy), progress.with_recorded_end(copy)) == (True, None)
    assert not progress.is_restored(copy.with_metadata(name="another"))


@pytest.mark.parametrize(
    "text", ["", "[]", '{"name":"r","uid":"x","end":{"completionTime":1.5e99}}']
)
def test_a_record_that_cannot_be_read_lets_nothing_run(text):
    copy = progress.recorded(reboot(annotations={janitor.PROGRESS: text}))
    assert (progress.is_restored(copy), progress.with_recorded_end(copy)) == (True, None)

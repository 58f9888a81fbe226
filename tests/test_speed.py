"""`make test-fast` starts no control plane."""

import pytest

from autoscaler.lab.controlplane import ControlPlane


def test_a_fast_test_cannot_start_a_control_plane():
    with pytest.raises(pytest.fail.Exception, match="mark the test slow"):
        ControlPlane.open()

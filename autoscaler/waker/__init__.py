"""The waker wakes the machine that a pending pod needs, where cluster-autoscaler cannot."""

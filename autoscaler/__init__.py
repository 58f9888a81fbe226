"""Lets the stock Kubernetes cluster-autoscaler power physical machines on and off."""

from autoscaler import _deprecated

__version__ = "0.1.0"

_deprecated.install()

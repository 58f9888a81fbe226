"""The admission server and its rules."""

import autoscaler  # noqa: F401  (it installs the hook that keeps old names working)

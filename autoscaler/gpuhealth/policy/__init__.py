"""The decisions about GPU faults, as pure functions."""

"""The waker's decisions, as pure functions."""

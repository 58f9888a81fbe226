"""The janitor's decisions, as pure functions."""

"""The labeler's decisions, as pure functions. docs/labeler.md has the rules."""

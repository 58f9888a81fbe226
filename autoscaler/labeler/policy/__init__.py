"""What the labeler decides. docs/labeler.md has the rules."""

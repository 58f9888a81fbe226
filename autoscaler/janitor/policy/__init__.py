"""The janitor's decisions."""

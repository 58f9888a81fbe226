"""The janitor reboots and terminates machines, and resets their GPUs, on request."""

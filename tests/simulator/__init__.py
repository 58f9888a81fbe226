"""The real operator against a simulated cluster and simulated machines, in virtual time."""

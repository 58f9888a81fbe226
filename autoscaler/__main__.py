"""Runs the command line as `python -m autoscaler`."""

from autoscaler.cli import main

main(prog_name="homelab-autoscaler")

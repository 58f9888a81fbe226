"""Scripted stories on the simulator: each exit of each stage, and each way that a home can fail."""

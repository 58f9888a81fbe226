"""Reads and checks manifests and the config file, with no cluster."""

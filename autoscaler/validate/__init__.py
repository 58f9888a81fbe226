"""Reads and checks manifests and the config file, without a cluster."""

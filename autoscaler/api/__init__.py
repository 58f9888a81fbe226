"""The models of the objects and settings that the operator reads and writes.

This package is public. The docstrings of the custom resources' classes and fields become the
descriptions that `kubectl explain` shows, so run `make generate` after changing one.
"""

"""The GPU health monitor, which runs on each GPU node."""

"""One module for each way to switch a machine."""

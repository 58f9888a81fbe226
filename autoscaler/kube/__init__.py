"""Transport to the API server. This is the only package that imports `kubernetes`."""

"""The `migrate` command converts the Go operator's v1alpha1 objects, in files or in a cluster."""

"""What the operator knows of the cluster: the shared caches, views and writes."""

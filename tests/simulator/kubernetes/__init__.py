"""Small stand-ins for the parts of Kubernetes. They act on changes and timers, and never poll."""

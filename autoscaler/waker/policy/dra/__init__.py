"""Decides which sleeping machine could satisfy a pod's ResourceClaims."""

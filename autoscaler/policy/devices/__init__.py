"""Decides what a slot remembers of the devices that DRA drivers publish in ResourceSlices."""

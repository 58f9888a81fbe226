"""JSON merge patches (RFC 7386)."""

from autoscaler.api.meta import Json


def merge_patch(old: Json, new: Json) -> Json:
    """Return the smallest patch that turns `old` into `new`. Fields in neither are left alone."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        before = old.get(key)
        if value != before:
            nested = isinstance(value, dict) and isinstance(before, dict)
            patch[key] = merge_patch(old[key], value) if nested else value
    return patch

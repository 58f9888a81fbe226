"""Reads from a pod's Events what its status does not show."""

import re
from collections.abc import Sequence

from autoscaler.api.core import PodEvent

# Kubernetes names a Job's pod after the Job, cut to this length, and adds random characters.
_LONGEST_PREFIX, _RANDOM_CHARACTERS = 58, 5
_PROGRESS = ("Pulling", "Pulled", "Created", "Started")
# FailedScheduling is in the pod's status for as long as it is true. The other Warnings stop no pod.
_NO_OBSTACLE = (
    "FailedScheduling",
    "DNSConfigForming",
    "MissingClusterDNS",
    "FailedToRetrieveImagePullSecret",
)
# Events with these messages only repeat an earlier one, and the first is rewritten every time.
# They share their reasons with useful Events, so only the kubelet's text tells them apart.
_ECHOES = ("(combined from similar events)", "Error: ErrImagePull", "Error: ImagePullBackOff")
_SANDBOX_ID = re.compile(r' ?"[0-9a-f]{64}"')


def prefix_of_job(job_name: str) -> str:
    """Return how the names of a Job's pods begin. That finds their Events after they are gone."""
    return f"{job_name}-"[:_LONGEST_PREFIX]


def prefix_of_event(event: PodEvent) -> str:
    """Return the name of the Event's pod without its random end."""
    return event.involved_object.name[:-_RANDOM_CHARACTERS]


def started(events: Sequence[PodEvent], container: str) -> bool:
    """Return whether the kubelet has announced the start of this container."""
    path = f"spec.containers{{{container}}}"
    return any(e.reason == "Started" and e.involved_object.field_path == path for e in events)


def obstacle(events: Sequence[PodEvent]) -> str | None:
    """Return the newest Warning, unless the pod has got further since.

    The kubelet's retries do not change the answer, so it can go into a status.
    """
    for event in sorted(events, key=lambda event: event.seniority, reverse=True):
        if event.reason in _PROGRESS:
            return None
        blocks = event.type == "Warning" and event.reason not in _NO_OBSTACLE
        if blocks and not event.message.startswith(_ECHOES):
            return f"{event.reason}: {_SANDBOX_ID.sub('', event.message)}"
    return None

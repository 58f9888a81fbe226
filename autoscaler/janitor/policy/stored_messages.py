"""The two facts that an operation stores only in a condition's message.

The CRDs are NVSentinel's, and have no field for either. Objects in users' clusters hold these
formats, so they may not change. No other module takes an operation's messages apart.
"""

from autoscaler.api.janitor import OperationStatus, Step

_SEPARATOR = ": "


def format_job_message(summary: str, pod_problem: str) -> str:
    """Return the message for ResetJobCompleted. `summary` must not contain a colon and a space.

    Kubernetes deletes the pod of a failed Job, so the message also keeps what went wrong with it.
    """
    return f"{summary}{_SEPARATOR}{pod_problem}" if pod_problem else summary


def read_pod_problem(status: OperationStatus) -> str:
    """Return the pod's problem that `format_job_message` stored, or "" if there is none."""
    condition = status.condition(Step.RESET_JOB_COMPLETED)
    return condition.message.partition(_SEPARATOR)[2] if condition else ""


def format_signal_message(request_id: str) -> str:
    """Return the message for a true SignalSent, which is the provider's request id and no more."""
    return request_id


def read_request_id(status: OperationStatus) -> str:
    """Return the request id that `format_signal_message` stored, or "" without the condition."""
    condition = status.condition(Step.SIGNAL_SENT)
    return condition.message if condition else ""

"""Builds the Job that resets GPUs."""

import hashlib
import math
from datetime import timedelta

from autoscaler import __version__
from autoscaler.api import keys
from autoscaler.api.config import Config
from autoscaler.api.core import Job
from autoscaler.api.janitor import GPUReset
from autoscaler.api.meta import Json

TYPE = "gpu-reset"
LIMIT = timedelta(seconds=300)
SYSLOG_SOCKET = "/run/systemd/journal/dev-log"

_SUFFIX = "-reset-job"
_LONGEST_NAME = 63
_NVIDIAS_IMAGE = "ghcr.io/nvidia/nvsentinel/gpu-reset"


def name_for(reset: GPUReset) -> str:
    """Return the name of the reset's Job, shortened with a hash if it would be too long."""
    name, longest_prefix = reset.name, _LONGEST_NAME - len(_SUFFIX)
    if len(name) > longest_prefix:
        digest = hashlib.sha256(name.encode()).hexdigest()[:8]
        name = f"{name[: longest_prefix - 9].rstrip('.-')}-{digest}"
    return name + _SUFFIX


def _image_and_command(config: Config) -> Json:
    """Return the container's image, and its command if the image is ours.

    NVIDIA's own image lacks our command but reads the same variables. It has no default tag, so it
    is used only when a tag is configured.
    """
    image = config.janitor.config.controllers.gpu_reset.reset_job.image
    reference = config.image.reference
    if image.repository == _NVIDIAS_IMAGE:
        if image.tag:
            return {"image": f"{image.repository}:{image.tag}"}
    elif image.repository or image.tag:
        tag = image.tag or config.image.tag or __version__
        reference = f"{image.repository or config.image.repository}:{tag}"
    return {"image": reference, "command": [keys.APP], "args": ["gpu-reset"]}


def manifest(reset: GPUReset, config: Config, time_left: timedelta) -> Json:
    """Return the reset's Job, which may run for `time_left` and at most for LIMIT."""
    settings = config.janitor.config.controllers.gpu_reset.reset_job
    root = settings.driver_root
    # Each mount has its name, its path on the host and its path in the container.
    mounts = [("dev", "/dev", "/dev")]
    if root != "/":
        mounts.append(("driver-root", settings.host_driver_root_path, root))
    mounts.append(("sys", "/sys", f"{root.rstrip('/')}/sys"))
    if settings.write_sys_log_event:
        mounts.append(("dev-log", SYSLOG_SOCKET, SYSLOG_SOCKET))
    variables = {
        "NVIDIA_GPU_RESETS": ",".join(reset.spec.gpus),
        "DRIVER_ROOT": root.replace("$", "$$"),
        "WRITE_SYSLOG_EVENT": str(settings.write_sys_log_event).lower(),
    }
    if root == "/":
        # The container runtime then puts nvidia-smi into an image that has none.
        variables |= {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "utility"}
    container = {
        "name": "gpu-reset",
        **_image_and_command(config),
        "imagePullPolicy": config.image.pull_policy,
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "resources": settings.resources.dump(),
        "securityContext": {"privileged": True, "runAsUser": 0},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": name, "mountPath": inside} for name, _, inside in mounts],
    }
    secrets = (*config.image_pull_secrets, *settings.image.image_pull_secrets)
    pod = {
        "nodeName": reset.node_name,
        "restartPolicy": "OnFailure",
        "automountServiceAccountToken": False,
        "tolerations": [{"operator": "Exists"}],
        "imagePullSecrets": [{"name": name} for name in dict.fromkeys(s.name for s in secrets)],
        "containers": [container],
        "volumes": [{"name": name, "hostPath": {"path": path}} for name, path, _ in mounts],
    }
    if settings.runtime_class_name:
        pod["runtimeClassName"] = settings.runtime_class_name
    labels = {keys.JOB_APP: keys.APP, keys.JOB_TYPE: TYPE}
    return {
        "apiVersion": Job.resource.api_version,
        "kind": Job.resource.kind,
        "metadata": {
            "name": name_for(reset),
            "labels": labels,
            "ownerReferences": [reset.as_owner().dump()],
        },
        "spec": {
            "backoffLimit": 2,
            "activeDeadlineSeconds": max(math.ceil(min(LIMIT, time_left).total_seconds()), 1),
            "ttlSecondsAfterFinished": 86400,
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }

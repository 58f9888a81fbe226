"""Chooses where the monitor reads its GPUs from."""

from autoscaler.api.config import Config
from autoscaler.api.modules import DcgmMode
from autoscaler.gpuhealth.monitor.source import Source


def create_source(config: Config) -> Source:
    """Return the source that `global.dcgm.mode` names. Only its own library is imported."""
    if config.global_.dcgm.mode is DcgmMode.NVML:
        from autoscaler.gpuhealth.monitor.nvml import NvmlSource

        return NvmlSource(config.gpu_monitor)
    from autoscaler.gpuhealth.monitor.dcgm import DcgmSource

    return DcgmSource(config.global_.dcgm, config.gpu_monitor)

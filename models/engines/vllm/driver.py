"""Name a driver that is too old. vLLM still finds the GPU, and fails much later."""

import os
from contextlib import suppress

from toolwire.models.request.errors import LoadError

_FIRST_DRIVERS = {12: 525, 13: 580}
"""By CUDA's major version. Within one, any driver runs any minor version."""


def check_driver() -> None:
    import torch
    from vllm.utils.import_utils import import_pynvml

    # CUDA's compatibility libraries stand in for a newer driver.
    is_bridged = os.environ.get("VLLM_ENABLE_CUDA_COMPATIBILITY", "").lower() in ("1", "true")
    if not torch.version.cuda or is_bridged:
        return
    nvml = import_pynvml()
    with suppress(nvml.NVMLError):  # A Jetson has no such library.
        nvml.nvmlInit()
        driver, usable = nvml.nvmlSystemGetDriverVersion(), nvml.nvmlSystemGetCudaDriverVersion_v2()
        nvml.nvmlShutdown()
        check_versions(torch.version.cuda, driver, usable)


def check_versions(cuda: str, driver: str, usable: int) -> None:
    """`usable` is the newest CUDA that the loaded libcuda runs, as in 12080 for 12.8."""
    major = int(cuda.partition(".")[0])
    if usable // 1000 < major:
        needed = f"{_FIRST_DRIVERS[major]} or later" if major in _FIRST_DRIVERS else "a newer one"
        raise LoadError(
            f"the NVIDIA driver is {driver}, and this vLLM's CUDA {cuda} needs {needed}; update it,"
            " or on a data-centre GPU set VLLM_ENABLE_CUDA_COMPATIBILITY=1"
        )

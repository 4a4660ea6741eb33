"""The PyTorch of `cuarch trace`: a release's real build files, and as much around them as a setup.py uses.

It has its GPU from nvidia-smi, so that the trace learns who asks. Anything else raises an error, since a
made-up answer could change what the build compiles.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import subprocess
import sys
import types
from pathlib import Path
from typing import Any, Callable, NoReturn

_HERE = Path(__file__).parent


def _lacking(module: str) -> Callable[[str], NoReturn]:
    def fail(name: str) -> NoReturn:
        raise AttributeError(
            f"the stand-in PyTorch of `cuarch trace --torch` has no {module}.{name}; "
            "install PyTorch, and trace without --torch"
        )

    return fail


def _module(name: str, **members: Any) -> None:
    module = types.ModuleType(name)
    vars(module).update(members, __getattr__=_lacking(name))
    sys.modules[name] = module
    parent, _, own = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], own, module)


def _returns(value: object) -> Callable[..., object]:
    return lambda *_arguments, **_keywords: value


_HAS_GPU = os.environ.get("CUDA_VISIBLE_DEVICES") != ""


def _gpu(*_arguments: object, **_keywords: object) -> Any:
    if not _HAS_GPU:
        raise RuntimeError("No CUDA GPUs are available")
    query = ["nvidia-smi", "--query-gpu=compute_cap,name", "--format=csv,noheader"]
    number, name = subprocess.check_output(query, text=True).strip().split(", ")
    major, minor = map(int, number.split("."))
    return types.SimpleNamespace(name=name, major=major, minor=minor)


def _capability(*_arguments: object, **_keywords: object) -> tuple[int, int]:
    gpu = _gpu()
    return gpu.major, gpu.minor


__getattr__ = _lacking("torch")
version = importlib.import_module("torch.version")
__version__ = importlib.import_module("torch.torch_version").__version__

_OLD_ABI = "_GLIBCXX_USE_CXX11_ABI=0" in (_HERE / "share/cmake/Torch/TorchConfig.cmake").read_text()
compiled_with_cxx11_abi = _returns(not _OLD_ABI)

_module(
    "torch._C",
    _GLIBCXX_USE_CXX11_ABI=not _OLD_ABI,
    _PYBIND11_COMPILER_TYPE=None,
    _PYBIND11_STDLIB=None,
    _PYBIND11_BUILD_ABI=None,
    _has_cuda=True,
)
_module("torch.__config__", parallel_info=_returns("ATen parallel backend: OpenMP"), show=_returns(""))
_module("torch._utils_internal", get_file_path=lambda *parts: str(_HERE.parent.joinpath(*parts)))
_module(
    "torch.cuda",
    _is_compiled=_returns(True),
    is_available=_returns(_HAS_GPU),
    is_initialized=_returns(False),
    is_bf16_supported=_returns(_HAS_GPU),
    device_count=_returns(int(_HAS_GPU)),
    get_arch_list=lambda: ["sm_{}{}".format(*_capability())] if _HAS_GPU else [],
    current_device=_returns(0),
    get_device_capability=_capability,
    get_device_name=lambda *_: _gpu().name,
    get_device_properties=_gpu,
)
_module("torch.cuda.nccl", version=_returns((2, 28, 3)))
_module("torch.xpu", _is_compiled=_returns(False), is_available=_returns(False), get_arch_list=_returns([]))
_module("torch.distributed", is_available=_returns(True), is_initialized=_returns(False))
_module("torch.backends", __path__=[])
_module("torch.backends.cuda", is_built=_returns(True))
_module("torch.backends.cudnn", is_available=_returns(True), version=_returns(91300))
_module("torch.backends.mps", is_built=_returns(False), is_available=_returns(False))
_module("torch.backends.openmp", is_available=_returns(True))
_module("torch.utils", __path__=[str(_HERE / "utils")], cmake_prefix_path=str(_HERE / "share/cmake"))

# cpp_extension imports these, and uses them only for ROCm and for compiling at run time.
_module("torch.utils.hipify", __path__=[])
_module("torch.utils.hipify.hipify_python", GeneratedFileCleaner=None)
# No other build shares a trace's folder.
_module("torch.utils._filelock", FileLock=_returns(contextlib.nullcontext()))
if importlib.util.find_spec("typing_extensions") is None:
    _module("typing_extensions", deprecated=_returns(lambda function: function))

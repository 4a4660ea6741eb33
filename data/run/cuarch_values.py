"""Gives the small results of PyTorch's own operators their true values, since Python code branches on them.

The pretend GPU's memory is the process's own. So each small operator runs as usual, for its launches, and
then once more on the CPU, over the same bytes. An extension's operators and large results stay as they are.
"""

from __future__ import annotations

import ctypes
import functools
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import cuarch_comparisons

MOST_ELEMENTS = 1 << 16
# These are slow on a CPU, and nothing branches on their results.
SLOW_WORDS = ("mm", "conv", "attention", "linear", "rnn", "lstm", "fft", "backward")
# The stand-ins do these already.
PLAIN_OPERATORS = {"_local_scalar_dense", "record_stream", "set_", "resize_", "is_pinned", "_pin_memory"}
MASKED_OPERATORS = {"index", "index_put", "index_put_", "_index_put_impl_"}
# PyTorch's allocator keeps blocks up to this size apart, and takes from them the counts that it reads back.
SMALL_BLOCK_BYTES = 1 << 20
# A test with more operators is a reference that loops over tokens or tiles, and would take minutes.
MOST_OPERATORS = 20_000
COMPARISONS = {"equal", "allclose"}


@contextmanager
def small_results_computed() -> Iterator[None]:
    """It does nothing for a project that has not imported PyTorch."""
    dispatching = sys.modules.get("torch.utils._python_dispatch")
    if dispatching is None:
        yield
        return
    # Entering the mode in the usual way would also tell torch.compile to compile nothing.
    # PyTorch counts on our holding it until it has been popped.
    mode = mode_class()()
    dispatching._push_mode(mode)
    try:
        yield
    finally:
        leave(mode)
        mode.is_over = True


def leave(mode: Any) -> bool:
    """It can't be left from within an operator, or from below another mode."""
    dispatching = sys.modules["torch.utils._python_dispatch"]
    if dispatching._get_current_dispatch_mode() is not mode:
        return False
    dispatching._pop_mode()
    return True


def leave_soon(mode: Any) -> None:
    """The profiler's hook is the first code of ours that runs once the operator has returned."""
    usual = sys.getprofile()

    def on_event(*_: object) -> None:
        if leave(mode) or mode.is_over:
            sys.setprofile(usual)

    sys.setprofile(on_event)


def tensors_in(value: object) -> Iterator[Any]:
    if isinstance(value, sys.modules["torch"].Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from tensors_in(item)


def is_plain(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    is_dense = tensor.layout == torch.strided and not tensor.is_nested
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and is_dense


def is_small(tensor: Any) -> bool:
    return is_plain(tensor) and tensor.numel() <= MOST_ELEMENTS


def on_cpu(value: Any) -> Any:
    """A tensor over the same bytes."""
    torch = sys.modules["torch"]
    if isinstance(value, (list, tuple)):
        return [on_cpu(item) for item in value]
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if isinstance(value, torch.Generator):
        return None
    if not isinstance(value, torch.Tensor) or not value.is_cuda:
        return value
    if value.numel() == 0:
        return torch.empty(value.shape, dtype=value.dtype, device="cpu")
    span = 1 + sum((size - 1) * stride for size, stride in zip(value.shape, value.stride()))
    memory = (ctypes.c_char * (span * value.element_size())).from_address(value.data_ptr())
    return torch.frombuffer(memory, dtype=value.dtype).as_strided(value.shape, value.stride())


def compute(operator: Any, args: Any, kwargs: Any) -> Any:
    return operator(*on_cpu(args), **{name: on_cpu(value) for name, value in kwargs.items()})


@functools.cache
def clearing_function() -> Any:
    """It leaves alone what is no longer the GPU's memory."""
    return ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)(("cuarch_clear", ctypes.CDLL(None)))


def clear_when_freed(tensor: Any) -> None:
    """What it held would later pass for a count or an index that some kernel has written."""
    storage = tensor.untyped_storage()
    if 0 < storage.nbytes() <= SMALL_BLOCK_BYTES and not hasattr(storage, "cuarch_clears"):
        storage.cuarch_clears = True
        weakref.finalize(storage, clearing_function(), storage.data_ptr(), storage.nbytes()).atexit = False


def with_positions(indices: Any) -> list[Any]:
    """Turns each small mask into the positions that it selects, so a large tensor gets the true shape."""
    torch = sys.modules["torch"]
    positions = []
    for index in indices:
        if (
            index is not None
            and index.dtype == torch.bool
            and index.is_cuda
            and index.dim() > 0
            and is_small(index)
        ):
            positions += [axis.to(index.device) for axis in on_cpu(index).nonzero().unbind(1)]
        else:
            positions.append(index)
    return positions


def fill_in(operator: Any, args: Any, kwargs: Any, result: Any) -> None:
    computed = compute(operator, args, kwargs)
    for pretended, true in zip(tensors_in(result), tensors_in(computed)):
        if pretended.data_ptr() != true.data_ptr():
            on_cpu(pretended).copy_(true)


def with_true_shape(operator: Any, args: Any, kwargs: Any) -> Any:
    """For an operator such as `nonzero`, whose result's shape comes from a value that it reads back."""
    torch = sys.modules["torch"]
    device = next(tensor.device for tensor in tensors_in(args) if tensor.is_cuda)
    computed = compute(operator, args, kwargs)
    with suppress(Exception):
        operator(*args, **kwargs)
    return torch.utils._pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), computed)


@functools.cache
def treatment_of(operator: Any) -> str:
    torch = sys.modules["torch"]
    namespace, _, name = operator.name().partition("::")
    name = name.partition(".")[0]
    if (
        namespace != "aten"
        or name in PLAIN_OPERATORS
        or operator.is_view
        or torch.Tag.inplace_view in operator.tags
    ):
        return "leave"
    if "empty" in name:
        return "leave"
    if name in COMPARISONS:
        return "pass"
    if any(word in name for word in SLOW_WORDS) and name not in ("cummax", "cummin"):
        return "leave"
    has_out = any(argument.is_out for argument in operator._schema.arguments)
    return "reshape" if torch.Tag.dynamic_output_shape in operator.tags and not has_out else "fill"


def dispatch(operator: Any, args: Any, kwargs: Any) -> Any:
    torch = sys.modules["torch"]
    treatment = treatment_of(operator)
    if treatment == "leave":
        return operator(*args, **kwargs)
    if operator._schema.name.removeprefix("aten::") in MASKED_OPERATORS:
        args = (args[0], with_positions(args[1]), *args[2:])
    inputs = list(tensors_in([args, list(kwargs.values())]))
    uses_gpu = any(tensor.is_cuda for tensor in inputs)
    if treatment == "pass" and uses_gpu:
        cuarch_comparisons.as_if_read_back()
        return True
    if not all(map(is_small, inputs)) or (
        torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    ):
        return operator(*args, **kwargs)
    if treatment == "reshape" and uses_gpu:
        # Without true inputs, the CPU may refuse an index that the pretend GPU never looks at.
        with suppress(IndexError, RuntimeError):
            return with_true_shape(operator, args, kwargs)
    result = operator(*args, **kwargs)
    outputs = list(tensors_in(result))
    if all(map(is_small, outputs)) and (uses_gpu or any(tensor.is_cuda for tensor in outputs)):
        with suppress(Exception):
            fill_in(operator, args, kwargs, result)
    return result


def without_gaps(result: Any) -> Any:
    """PyTorch can't take a list back from Python if one of its tensors is undefined."""
    if not isinstance(result, list) or next(tensors_in(result), None) is None:
        return result
    return [sys.modules["torch"].empty(0) if item is None else item for item in result]


@functools.cache
def mode_class() -> Any:
    from torch.utils._python_dispatch import TorchDispatchMode

    class SmallResults(TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True
        count = 0
        is_over = False

        def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if not hasattr(operator, "_schema"):
                return operator(*args, **(kwargs or {}))
            self.count += 1
            if self.count == MOST_OPERATORS and threading.current_thread() is threading.main_thread():
                leave_soon(self)
            result = without_gaps(dispatch(operator, args, kwargs or {}))
            for tensor in tensors_in(result):
                if tensor.is_cuda and is_plain(tensor):
                    clear_when_freed(tensor)
            return result

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return True

    return SmallResults

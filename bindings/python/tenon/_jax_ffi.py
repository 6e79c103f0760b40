"""Gives Tenon the FFI handlers that are registered for `cpu`, and serves JAX's callbacks."""

import ctypes
import math
import os
from ctypes import POINTER, c_char, c_char_p, c_int64, c_size_t, c_void_p, py_object
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from tenon import _jax_runs
from tenon._arrays import dtype_of
from tenon._jax_adapter import adapter
from tenon._jax_lowering import generic_rule, register_as_cpu
from tenon._jax_private import Private, feature
from tenon._library import Shape

_TYPED_API = 1

_untyped_targets: set[str] = set()

_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _TypeInfo(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("extensions", c_void_p), ("destroy", c_void_p))


def share_handlers() -> None:
    """XLA still gets each registration first. It checks them, and numbers the types."""
    with feature("FFI handlers"):
        register_target = Private.XLA_REGISTER_TARGET.get()
        register_type = Private.XLA_REGISTER_TYPE.get()

        def on_target(name: str, stages: Any, platform: str, *rest: Any) -> None:
            register_target(name, stages, platform, *rest)
            if rest[0] == _TYPED_API:
                _add_handlers(name, stages)
            else:
                _untyped_targets.add(os.fsdecode(name))

        def on_type(name: str, description: Any) -> None:
            register_type(name, description)
            _add_type(name, description)

        # This lists only the stage `execute`, so it comes before any that have more.
        for name, stages in Private.XLA_TARGETS.get()("Host").items():
            if isinstance(stages, dict):
                _add_handlers(name, stages)
        Private.ON_TYPE.get()("cpu", on_type)
        Private.ON_TARGET.get()("cpu", on_target)
        Private.COMPILE.wrap(_explain_untyped_targets)


def guard_buffer_callbacks() -> None:
    """jaxlib's own handler serves them."""
    with feature("the errors of buffer_callback"):
        _refuse_null_streams(Private.CALLBACK_CONTEXT.get())
        primitive = Private.BUFFER_CALLBACK.get()
        lower = generic_rule(primitive)

        def lower_guarded(*operands: Any, callback: Any, **params: Any) -> Any:
            def guarded(*args: Any, **options: Any) -> Any:
                return _jax_runs.call_back(partial(callback, **options), *args)

            return lower(*operands, callback=guarded, **params)

        register_as_cpu(primitive, lower_guarded)


def _explain_untyped_targets(compile_and_load: Any, *args: Any, **options: Any) -> Any:
    try:
        return compile_and_load(*args, **options)
    except jax.errors.JaxRuntimeError as error:
        if any(f"cannot call '{name}'" in str(error) for name in _untyped_targets):
            error.add_note(
                "Its handler was registered with api_version=0, which Tenon does not call"
            )
        raise


def _refuse_null_streams(context_type: Any) -> None:
    """jaxlib takes any error of this query for one of XLA's, so Tenon answers null."""
    ask = context_type.stream.fget

    def stream(context: Any) -> Any:
        if address := ask(context):
            return address
        message = "UNIMPLEMENTED: XLA FFI GPU context is not available"
        raise jax.errors.JaxRuntimeError(message)

    context_type.stream = property(stream)


def _address(capsule: Any) -> Any:
    return capsule and _capsule_pointer(capsule, _capsule_name(capsule))


def _add_handlers(name: str | bytes, stages: Any) -> None:
    if not isinstance(stages, dict):
        stages = {"execute": stages}
    adapter().TenonPython_RegisterHandlers(
        os.fsencode(name),
        _address(stages.get("instantiate")),
        _address(stages.get("execute")),
    )


def _add_type(name: str, description: dict[str, Any]) -> None:
    number = ctypes.cast(_address(description["type_id"]), POINTER(c_int64))[0]
    info = _address(description.get("type_info"))
    destroy = info and _TypeInfo.from_address(info).destroy
    adapter().TenonPython_RegisterType(name.encode(), number, destroy)


def serve_callback(callback: Any, pointer: Any) -> None:
    """JAX's callable checks what the user's returns. A token stands as None."""
    call = pointer.contents
    operands = [
        _view(call.operand_shapes[i], call.operands[i])
        for i in range(call.operand_count)
    ]
    with _jax_runs.in_callback():
        values = callback(*map(_frozen_copy, operands))
    for i, value in enumerate(values):
        if (result := _view(call.result_shapes[i], call.results[i])) is not None:
            result[...] = value


def _view(shape: Shape, address: int | None) -> NDArray[Any] | None:
    dtype = dtype_of(shape.type)
    if dtype is None:
        return None
    dims = shape.dims[: shape.rank]
    memory = (c_char * (math.prod(dims) * dtype.itemsize)).from_address(address or 0)
    return np.ndarray(dims, dtype, memory)


def _frozen_copy(array: NDArray[Any] | None) -> NDArray[Any] | None:
    """The callback may keep it."""
    if array is not None:
        array = array.copy()
        array.flags.writeable = False
    return array

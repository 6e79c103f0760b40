"""The functions that the PJRT adapter has for this package, in its `python.h`."""

import ctypes
import functools
import traceback
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int32, c_int64, c_void_p, py_object
from typing import Any

from tenon._library import Code, CustomCall, Error, PartitionRequest, declare, library
from tenon._paths import pjrt_library

_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "Attach": (None, c_void_p),
    "RegisterHandlers": (Error, c_char_p, c_void_p, c_void_p),
    "RegisterType": (Error, c_char_p, c_int64, c_void_p),
    "AskAboutWaits": (None, c_int32),
    "NoteSeen": (None, c_char_p),
    "AwaitRuns": (c_int32, c_int32, c_int32),
    "IsNotedFailure": (c_int32, c_char_p),
    "TakeUnseenFailure": (c_char_p, POINTER(c_int32)),
}


class _Hooks(ctypes.Structure):
    _fields_ = (
        ("is_interruptible", CFUNCTYPE(c_int32)),
        ("call_back", CFUNCTYPE(c_void_p, py_object, POINTER(CustomCall))),
        ("partition", CFUNCTYPE(c_void_p, POINTER(PartitionRequest), c_void_p)),
    )


@functools.cache
def adapter() -> ctypes.CDLL:
    return declare(ctypes.CDLL(str(pjrt_library())), "TenonPython_", _FUNCTIONS)


def attach(
    is_interruptible: Callable[[], bool],
    call_back: Callable[..., None],
    partition: Callable[..., None],
) -> None:
    functions = (
        is_interruptible,
        _returning_error(call_back, "a callback"),
        _returning_error(partition, "a custom partitioner"),
    )
    fields = zip(_Hooks._fields_, functions, strict=True)
    hooks = _Hooks(*(field[1](function) for field, function in fields))
    # Tenon's threads may call them while the interpreter frees its modules.
    ctypes.pythonapi.Py_IncRef(py_object(hooks))
    adapter().TenonPython_Attach(ctypes.byref(hooks))


def _returning_error(function: Callable[..., None], role: str) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except BaseException:  # noqa: BLE001 (None may cross into C.)
            message = f"{role} failed:\n{traceback.format_exc()}".replace("\0", "")
            encoded = message.encode(errors="replace")
            return library().tenon_error_create(Code.INTERNAL, encoded)

    return call

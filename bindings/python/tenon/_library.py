"""The parts of `tenon.h` that this package uses, declared for ctypes."""

import ctypes
import enum
import functools
import os
import weakref
from ctypes import (
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from typing import Any, ClassVar

from tenon._paths import prefix

# Python runs signal handlers only between calls, so a wait is made in parts this long.
MILLISECONDS_BETWEEN_SIGNALS = 50


class Code(enum.IntEnum):
    """Why a call failed."""

    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15


class Error(RuntimeError):
    """A failure that Tenon reports."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


class Sized(Structure):
    """A struct that begins with its own size."""

    _fields_: ClassVar[Any] = (("struct_size", c_size_t),)

    def __init__(self, **fields: Any) -> None:
        super().__init__(ctypes.sizeof(self), **fields)


class Shape(Structure):
    _fields_ = (
        ("type", c_int32),
        ("rank", c_int32),
        ("dims", POINTER(c_int64)),
        ("minor_to_major", POINTER(c_int64)),
    )


class Option(Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


class ClientOptions(Sized):
    _fields_ = (("options", POINTER(Option)), ("option_count", c_size_t))


class PluginInfo(Sized):
    _fields_ = (("name", c_char_p),)


class DeviceDescription(Sized):
    _fields_ = (
        ("name", c_char * 128),
        ("target", c_char * 64),
        ("fingerprint", c_char * 128),
        ("element_types", c_uint64),
        ("memory_bytes", c_uint64),
    )


class ReadOptions(Sized):
    _fields_ = (
        ("source_name", c_char_p),
        ("entry", c_char_p),
        ("argument_shapes", POINTER(POINTER(Shape))),
        ("argument_count", c_size_t),
    )


class Port(Sized):
    _fields_ = (
        ("shape", Shape),
        ("name", c_char_p),
        ("path", POINTER(c_int64)),
        ("path_length", c_size_t),
        ("donated", c_int32),
        ("aliased_result", c_int32),
        ("tile_counts", POINTER(c_int64)),
        ("tile_partitions", POINTER(c_int64)),
    )


class Signature(Sized):
    _fields_ = (
        ("name", c_char_p),
        ("parameters", POINTER(POINTER(Port))),
        ("parameter_count", c_size_t),
        ("results", POINTER(POINTER(Port))),
        ("result_count", c_size_t),
    )


class CustomCall(Sized):
    _fields_ = (
        ("target", c_char_p),
        ("config", c_void_p),
        ("config_size", c_size_t),
        ("operand_shapes", POINTER(Shape)),
        ("operands", POINTER(c_void_p)),
        ("operand_count", c_size_t),
        ("result_shapes", POINTER(Shape)),
        ("results", POINTER(c_void_p)),
        ("result_count", c_size_t),
    )


class PartitionRequest(Sized):
    _fields_ = (
        ("target", c_char_p),
        ("config", c_void_p),
        ("config_size", c_size_t),
        ("partition_count", c_int32),
        ("tiles", POINTER(Signature)),
    )


class CompileOptions(Sized):
    _fields_ = (
        ("fast_math", c_int32),
        ("verify_passes", c_int32),
        ("target", c_char_p),
        ("dump_folder", c_char_p),
        ("disabled_passes", c_char_p),
        ("replica_count", c_int32),
        ("partition_count", c_int32),
        ("assignment", c_void_p),
        ("layout", c_void_p),
        ("explain", c_int32),
        ("allow_tf32", c_int64),
    )


class PortLayout(Structure):
    _fields_ = (
        ("is_result", c_int32),
        ("index", c_size_t),
        ("rank", c_int32),
        ("minor_to_major", POINTER(c_int64)),
    )


class LoadOptions(Sized):
    _fields_ = (
        ("source_name", c_char_p),
        ("ignore_code", c_int32),
        ("assignment", c_void_p),
        ("dump_folder", c_char_p),
    )


class ExecutableInfo(Sized):
    _fields_ = (
        ("fingerprint", c_char_p),
        ("device", c_int32),
        ("cache_hit", c_int32),
        ("compile_seconds", c_double),
        ("flops", c_double),
        ("bytes_accessed", c_double),
        ("kernel_count", c_uint64),
        ("code_bytes", c_uint64),
        ("constant_bytes", c_uint64),
        ("argument_bytes", c_uint64),
        ("result_bytes", c_uint64),
        ("aliased_bytes", c_uint64),
        ("temporary_bytes", c_uint64),
        ("origin", c_int32),
    )


_P = c_void_p
WriteCallback = ctypes.CFUNCTYPE(_P, _P, _P, c_size_t)
# Each function's result, then its parameters. `Error` stands for a `TenonError*`.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "error_create": (_P, c_int32, c_char_p),
    "error_destroy": (None, _P),
    "error_code": (c_int32, _P),
    "error_message": (c_char_p, _P),
    "type_name": (c_char_p, c_int32),
    "client_create": (Error, POINTER(ClientOptions), _P),
    "client_destroy": (None, _P),
    "drain": (None, c_int32),
    "client_plugin": (POINTER(PluginInfo), _P),
    "device_count": (c_int32, _P),
    "device_description": (POINTER(DeviceDescription), _P, c_int32),
    "event_destroy": (None, _P),
    "event_wait": (Error, _P),
    "event_wait_for": (c_int32, _P, c_int32),
    "event_cancel": (None, _P),
    "buffer_from_host": (Error, _P, c_int32, POINTER(Shape), _P, _P, _P),
    "buffer_to_host": (Error, _P, _P, _P, _P),
    "buffer_destroy": (None, _P),
    "computation_read": (Error, c_char_p, c_size_t, POINTER(ReadOptions), _P),
    "computation_destroy": (None, _P),
    "computation_signature": (POINTER(Signature), _P),
    "layout_create": (Error, _P, c_int32, POINTER(PortLayout), c_size_t, _P),
    "layout_destroy": (None, _P),
    "compile": (Error, _P, c_int32, _P, POINTER(CompileOptions), _P),
    "executable_destroy": (None, _P),
    "executable_signature": (POINTER(Signature), _P),
    "executable_info": (POINTER(ExecutableInfo), _P),
    "executable_save": (Error, _P, _P, WriteCallback, _P),
    "executable_load": (Error, _P, c_int32, _P, c_size_t, POINTER(LoadOptions), _P),
    "execute": (Error, _P, _P, c_size_t, _P, _P, c_size_t, _P),
}


@functools.cache
def library() -> ctypes.CDLL:
    """Returns libtenon, whose functions raise their errors."""
    tenon = ctypes.CDLL(str(prefix() / "lib" / "libtenon.so.1"))
    return declare(tenon, "tenon_", _FUNCTIONS)


def declare(
    dll: ctypes.CDLL, start: str, functions: dict[str, tuple[Any, ...]]
) -> ctypes.CDLL:
    """Gives types to the functions whose names are `start` and a key."""
    for name, (result, *parameters) in functions.items():
        function = getattr(dll, start + name)
        function.argtypes = parameters
        function.restype = _P if result is Error else result
        if result is Error:
            function.errcheck = _raise_if_set
    return dll


def _raise_if_set(error: int | None, *_: object) -> None:
    if error is not None:
        code = Code(library().tenon_error_code(error))
        message = decode(library().tenon_error_message(error))
        library().tenon_error_destroy(error)
        raise Error(code, message)


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


def encode(text: str | os.PathLike[str] | None) -> bytes | None:
    if text is None:
        return None
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} has a null character")
    return encoded


class Handle:
    """Owns one of the C API's objects, and passes to its functions as that pointer."""

    def __init__(self, kind: str, address: int | None) -> None:
        self._as_parameter_ = c_void_p(address)
        destroy = getattr(library(), f"tenon_{kind}_destroy")
        # At exit, other threads and exit handlers may still be using the object.
        weakref.finalize(self, destroy, address).atexit = False


def create(kind: str, function: Any, *arguments: object) -> Handle:
    """Calls a function whose last parameter gives out a handle."""
    address = c_void_p()
    function(*arguments, ctypes.byref(address))
    return Handle(kind, address.value)


def version() -> str:
    """Returns the library's release, such as "1.0.0"."""
    return decode(library().tenon_version())

"""Clients and executables."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from ctypes import POINTER, c_int64, c_void_p, pointer
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, NDArray

from tenon import _arrays, _library, _storage
from tenon._library import (
    MILLISECONDS_BETWEEN_SIGNALS,
    Code,
    Error,
    Handle,
    create,
    decode,
    encode,
    library,
)
from tenon._paths import plugin_path

# StableHLO text, bytecode, or the path of a file with either.
Program = str | bytes | os.PathLike[str]
_ORIGINS = ("compiled", "memory", "disk", "saved")
Shapes = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Device:
    id: int
    plugin: str
    name: str
    target: str
    memory_bytes: int


@dataclass(frozen=True)
class ExecutableInfo:
    """What compiling took, and estimates for one run."""

    fingerprint: str
    cache_hit: bool
    origin: str  # Of the code: "compiled", "memory", "disk" or "saved".
    compile_seconds: float
    flops: float
    bytes_accessed: float
    kernel_count: int
    code_bytes: int
    constant_bytes: int
    argument_bytes: int
    result_bytes: int
    temporary_bytes: int


class Executable:
    """A compiled program, from `compile`. Several threads may call it at once."""

    def __init__(self, client: Handle, handle: Handle) -> None:
        self._client = client
        self._handle = handle
        signature = library().tenon_executable_signature(handle).contents
        self._ports = [
            p.contents for p in signature.parameters[: signature.parameter_count]
        ]
        results = [p.contents for p in signature.results[: signature.result_count]]
        self.name = decode(signature.name)
        self.parameters = tuple(map(_arrays.read_port, self._ports))
        self.results = tuple(map(_arrays.read_port, results))

        info = library().tenon_executable_info(handle).contents
        fields = {
            f.name: getattr(info, f.name) for f in dataclasses.fields(ExecutableInfo)
        }
        fields.update(
            fingerprint=decode(info.fingerprint),
            cache_hit=bool(info.cache_hit),
            origin=_ORIGINS[info.origin],
        )
        self.info = ExecutableInfo(**fields)
        self.device: int = info.device

    def __call__(self, *arguments: ArrayLike) -> tuple[NDArray[Any], ...]:
        """Runs the program on copies of the arguments, and returns all its results."""
        if len(arguments) != len(self._ports):
            message = f"expected {len(self._ports)} arguments, got {len(arguments)}"
            raise Error(Code.INVALID_ARGUMENT, message)
        buffers = [
            _arrays.to_device(self._client, self.device, argument, port)
            for argument, port in zip(arguments, self._ports, strict=True)
        ]
        inputs = (c_void_p * len(buffers))(*(b._as_parameter_ for b in buffers))
        outputs = (c_void_p * len(self.results))()
        done = create(
            "event",
            library().tenon_execute,
            *(self._handle, inputs, len(inputs), None, outputs, len(outputs)),
        )
        results = [Handle("buffer", address) for address in outputs]
        _wait(done)
        return tuple(map(_arrays.to_host, results, self.results))


class Client:
    """One plugin's devices.

    The options are the C API's, such as `plugin`, `threads` and `memory_limit`. One
    that is not given defaults to the variable `TENON_<NAME>`.
    """

    def __init__(self, **options: str | int | os.PathLike[str]) -> None:
        folders = options.get("plugin_path")
        options["plugin_path"] = plugin_path(
            os.fspath(folders) if isinstance(folders, str | os.PathLike) else None
        )
        pairs = [
            _library.Option(encode(name), encode(_option_text(value)))
            for name, value in options.items()
        ]
        given = (_library.Option * len(pairs))(*pairs)
        settings = _library.ClientOptions(options=given, option_count=len(given))
        self._handle = create("client", library().tenon_client_create, settings)

    def devices(self) -> list[Device]:
        count = library().tenon_device_count(self._handle)
        return [self._describe(device) for device in range(count)]

    def _describe(self, device: int) -> Device:
        plugin = library().tenon_client_plugin(self._handle).contents
        about = library().tenon_device_description(self._handle, device).contents
        name, target = decode(about.name), decode(about.target)
        return Device(device, decode(plugin.name), name, target, about.memory_bytes)

    def compile(
        self,
        program: Program,
        *,
        device: int = 0,
        entry: str | None = None,
        shapes: Shapes = (),
        fast_math: bool = False,
        allow_tf32: bool = False,
        dump: str | os.PathLike[str] | None = None,
        layout: _storage.Layout | None = None,
        save: str | os.PathLike[str] | None = None,
    ) -> Executable:
        """Compiles the function `entry`, which defaults to `main` or the only one.

        A `str` is the program's text; give a file as a `Path`. `fast_math` lets
        arithmetic depart from IEEE 754, and `allow_tf32` lets an NVIDIA GPU round the
        operands of `f32` matrix products. The folder `dump` gets each level of IR.
        A shape-polymorphic program needs its arguments' `shapes`.

        `layout` is "row_major" or "column_major" for all parameters and results, or
        for some of them such as `{("parameter", 0): (0, 1)}`, with axes from minor to
        major. The file `save` gets the executable, for `load`.
        """
        options = _library.CompileOptions(
            fast_math=fast_math, allow_tf32=allow_tf32, dump_folder=encode(dump)
        )
        computation = _read(program, entry, shapes)
        if layout is not None:
            chosen = _storage.make_layout(computation, layout)
            options.layout = chosen._as_parameter_
        arguments = (self._handle, device, computation, options)
        handle = create("executable", library().tenon_compile, *arguments)
        if save is not None:
            _storage.save(handle, computation, Path(save))
        return Executable(self._handle, handle)

    def load(
        self,
        saved: bytes | str | os.PathLike[str],
        *,
        device: int = 0,
        recompile: bool = False,
    ) -> Executable:
        """Loads a saved executable, from its bytes or its file.

        Its code can do all that this process can. `recompile` uses only its program.
        """
        options = _library.LoadOptions(ignore_code=recompile)
        if not isinstance(saved, bytes):
            options.source_name = encode(saved)
            saved = Path(saved).read_bytes()
        arguments = (self._handle, device, saved, len(saved), options)
        handle = create("executable", library().tenon_executable_load, *arguments)
        return Executable(self._handle, handle)


def _wait(done: Handle) -> None:
    """Waits in parts, so that signal handlers run, and cancels the work if one raises."""
    try:
        while not library().tenon_event_wait_for(done, MILLISECONDS_BETWEEN_SIGNALS):
            pass
    finally:
        library().tenon_event_cancel(done)
    library().tenon_event_wait(done)


def _option_text(value: str | int | os.PathLike[str]) -> str:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(int(value) if isinstance(value, bool) else value)


def _read(program: Program, entry: str | None, shapes: Shapes) -> Handle:
    if isinstance(program, str) and "\n" not in program and os.path.isfile(program):
        raise TypeError(
            f"a str is a program's text; give the file as Path({program!r})"
        )
    views = (POINTER(_library.Shape) * len(shapes))()
    for i, dims in enumerate(shapes):
        views[i] = pointer(
            _library.Shape(rank=len(dims), dims=(c_int64 * len(dims))(*dims))
        )
    options = _library.ReadOptions(
        entry=encode(entry), argument_shapes=views, argument_count=len(views)
    )
    if isinstance(program, os.PathLike):
        options.source_name = encode(program)
        source = Path(program).read_bytes()
    else:
        source = (
            program.encode() if isinstance(program, str) else bytes(memoryview(program))
        )
    return create(
        "computation", library().tenon_computation_read, source, len(source), options
    )


@functools.cache
def _default_client() -> Client:
    return Client()


os.register_at_fork(after_in_child=_default_client.cache_clear)


def devices() -> list[Device]:
    """Lists the devices of the client that the `TENON_` variables describe."""
    return _default_client().devices()


def compile(program: Program, **options: Any) -> Executable:
    """Does `Client.compile` on the client that the `TENON_` variables describe."""
    return _default_client().compile(program, **options)


def load(saved: bytes | str | os.PathLike[str], **options: Any) -> Executable:
    """Does `Client.load` on the client that the `TENON_` variables describe."""
    return _default_client().load(saved, **options)

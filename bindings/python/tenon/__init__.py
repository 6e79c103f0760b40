"""Tenon compiles StableHLO and runs it on NumPy arrays. JAX needs no import of this."""

from tenon._arrays import Port
from tenon._client import (
    Client,
    Device,
    Executable,
    ExecutableInfo,
    compile,
    devices,
    load,
)
from tenon._library import Code, Error, version
from tenon._paths import pjrt_library, prefix
from tenon._polymorphic import Polymorphic

__all__ = [
    "Client",
    "Code",
    "Device",
    "Error",
    "Executable",
    "ExecutableInfo",
    "Polymorphic",
    "Port",
    "compile",
    "devices",
    "load",
    "pjrt_library",
    "prefix",
    "version",
]

"""Moves NumPy arrays to and from a device."""

import functools
import importlib
import itertools
from ctypes import c_int64
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tenon import _library
from tenon._library import Handle, library

# NumPy's names, by StableHLO's. Those of other floats and integers follow a rule.
_SPECIAL_NAMES = {
    "i1": "bool",
    "bf16": "bfloat16",
    "tf32": "float32",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
}
_TOKEN = "!stablehlo.token"


def _numpy_name(element_type: str) -> str:
    if element_type in _SPECIAL_NAMES:
        return _SPECIAL_NAMES[element_type]
    if element_type.startswith("f"):
        return "float" + element_type[1:].replace("E", "_e").lower()
    return element_type.replace("i", "int")


@functools.cache
def _type_numbers() -> dict[str, int]:
    """Returns each TenonType by its NumPy name. Of two with one name, the later."""
    names = itertools.takewhile(
        bool, map(library().tenon_type_name, itertools.count(1))
    )
    return {_numpy_name(name.decode()): i for i, name in enumerate(names, start=1)}


@dataclass(frozen=True)
class Port:
    """One array among a program's parameters or results. Tuples are flattened."""

    name: str
    element_type: str  # StableHLO's spelling, such as "f32".
    shape: tuple[int, ...]
    minor_to_major: tuple[int, ...]  # Its axes, from the fastest varying in memory.

    @property
    def dtype(self) -> np.dtype[Any]:
        """Needs the package `ml_dtypes` if NumPy lacks the type, as with bf16."""
        is_token = self.element_type == _TOKEN
        return np.dtype(bool) if is_token else _dtype_named(self.element_type)


def _dtype_named(element_type: str) -> np.dtype[Any]:
    name = _numpy_name(element_type)
    if name not in np.sctypeDict:
        importlib.import_module("ml_dtypes")  # Teaches NumPy the names of its types.
    return np.dtype(name)


@functools.cache
def dtype_of(tenon_type: int) -> np.dtype[Any] | None:
    """A token has none."""
    element_type = library().tenon_type_name(tenon_type).decode()
    return None if element_type == _TOKEN else _dtype_named(element_type)


def read_port(port: _library.Port) -> Port:
    element_type = library().tenon_type_name(port.shape.type).decode()
    shape = (
        (0,) if element_type == _TOKEN else tuple(port.shape.dims[: port.shape.rank])
    )
    order = port.shape.minor_to_major
    axes = order[: len(shape)] if order else reversed(range(len(shape)))
    return Port(_library.decode(port.name), element_type, shape, tuple(axes))


def _as_array(value: ArrayLike, wanted: np.dtype[Any]) -> NDArray[Any]:
    """Python's numbers take the wanted type if their kind fits. Arrays keep theirs."""
    if hasattr(value, "dtype"):
        array = np.asarray(value)
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    # NumPy's own choice would be floats for an empty list, or for large integers.
    numbers = np.asarray(value, object)
    given: np.dtype[Any]
    for given in map(np.dtype, set(map(type, numbers.flat))):
        if given.kind not in "biufc" or _generality(given) > _generality(wanted):
            return np.asarray(value)
    array = np.asarray(value, wanted)
    if "int" in wanted.name and array.tolist() != numbers.tolist():
        raise OverflowError(f"an integer is out of bounds for {wanted}")
    return array


def _generality(dtype: np.dtype[Any]) -> int:
    kinds = ("bool", "int", "float", "complex")
    return next(i for i, kind in enumerate(kinds) if kind in dtype.name)


def to_device(
    client: Handle, device: int, value: ArrayLike, to: _library.Port
) -> Handle:
    """Copies `value` in the layout of a parameter. The execution checks that it fits."""
    wanted = read_port(to).dtype
    array = _as_array(value, wanted)
    if array.dtype.name not in _type_numbers():
        raise TypeError(f"Tenon has no element type for an array of {array.dtype}")
    dims = c_int64 * array.ndim
    shape = _library.Shape(
        _type_numbers()[array.dtype.name], array.ndim, dims(*array.shape)
    )
    if array.ndim == to.shape.rank and array.dtype == wanted:
        shape.type, shape.minor_to_major = to.shape.type, to.shape.minor_to_major
    return _library.create(
        "buffer",
        library().tenon_buffer_from_host,
        *(client, device, shape, array.ctypes.data, dims(*array.strides)),
    )


def to_host(buffer: Handle, port: Port) -> NDArray[Any]:
    """Returns an array in the port's layout."""
    order = port.minor_to_major[::-1]
    stored = np.empty([port.shape[axis] for axis in order], port.dtype)
    array = stored.transpose([order.index(axis) for axis in range(len(order))])
    strides = (c_int64 * array.ndim)(*array.strides)
    library().tenon_buffer_to_host(buffer, array.ctypes.data, strides, None)
    return array

"""Serves `custom_partitioning` and `inspect_array_sharding` while Tenon partitions."""

import ctypes
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.extend.mlir import ir
from jax.interpreters import mlir

from tenon._arrays import read_port
from tenon._jax_private import Private, feature
from tenon._library import Port, library

# A program names one by its address, which a stored program must not have us trust.
_inspectors: weakref.WeakValueDictionary[bytes, Any] = weakref.WeakValueDictionary()


def watch_inspectors() -> None:
    def remember(encode: Any, inspector: Any) -> Any:
        key = encode(inspector)
        _inspectors[key] = inspector
        return key

    with feature("jax.debug.inspect_array_sharding"):
        Private.ENCODE_INSPECTOR.wrap(remember)


def partition(pointer: Any, replacement: int) -> None:
    request = pointer.contents
    key = ctypes.string_at(request.config, request.config_size)
    tiles, count = request.tiles.contents, request.partition_count
    operands = [each.contents for each in tiles.parameters[: tiles.parameter_count]]
    results = [each.contents for each in tiles.results[: tiles.result_count]]
    serve = _inspect if request.target == b"InspectSharding" else _ask_user
    source, operand_shardings, result_shardings = serve(key, operands, results, count)
    with mlir.make_ir_context():
        module = ir.Module.parse(source)
        _state_shardings(module, operand_shardings, result_shardings, count)
        text = str(module.operation.get_asm(enable_debug_info=True)).encode()
    library().tenon_computation_read(text, len(text), None, replacement)


_Answer = tuple[str | bytes, Sequence[Any], Sequence[Any]]


def _inspect(key: bytes, operands: list[Port], _: list[Port], count: int) -> _Answer:
    sharding = _sharding_of(operands[0], count)
    if inspector := _inspectors.get(key):
        inspector(sharding)
    port = read_port(operands[0])
    tile = f"tensor<{'x'.join([*map(str, port.shape), port.element_type])}>"
    source = f"func.func @main(%x: {tile}) -> {tile} {{ return %x : {tile} }}"
    return source, [sharding], [sharding]


def _ask_user(
    key: bytes, operands: list[Port], results: list[Port], count: int
) -> _Answer:
    shapes = [_whole_shape_of(port) for port in results]
    shardings = [_sharding_of(port, count) for port in results]
    if is_tuple := len(results) != 1:
        shapes = [Private.HLO_SHAPE.get().tuple_shape(shapes)]
        shardings = [Private.HLO_SHARDING.get().tuple_sharding(shapes[0], shardings)]
    source, operand_shardings, chosen = Private.PARTITION.get()(
        [_whole_shape_of(port) for port in operands],
        [_sharding_of(port, count) for port in operands],
        shapes[0],
        shardings[0],
        key,
    )
    return source, operand_shardings, chosen.tuple_elements() if is_tuple else [chosen]


def _whole_shape_of(port: Port) -> Any:
    tile = read_port(port)
    dims = [size * port.tile_counts[axis] for axis, size in enumerate(tile.shape)]
    return Private.HLO_SHAPE.get().array_shape(tile.dtype, dims)


def _sharding_of(port: Port, count: int) -> Any:
    tile_counts = port.tile_counts[: port.shape.rank]
    copies = count // math.prod(tile_counts)
    if copies == count:
        return Private.HLO_SHARDING.get().replicate()
    devices = ",".join(map(str, port.tile_partitions[:count]))
    grid = str([*tile_counts, copies] if copies > 1 else tile_counts).replace(" ", "")
    suffix = " last_tile_dim_replicate" if copies > 1 else ""
    return Private.HLO_SHARDING.get().from_string(
        f"{{devices={grid}{devices}{suffix}}}"
    )


def _state_shardings(
    module: Any, operands: Sequence[Any], results: Sequence[Any], count: int
) -> None:
    module.operation.attributes["mhlo.num_partitions"] = mlir.ir_attribute(
        np.int32(count)
    )
    main = ir.SymbolTable(module.operation)["main"]
    for name, shardings in ("arg_attrs", operands), ("res_attrs", results):
        main.attributes[name] = ir.ArrayAttr.get(
            [
                ir.DictAttr.get({"mhlo.sharding": ir.StringAttr.get(str(sharding))})
                for sharding in shardings
            ]
        )

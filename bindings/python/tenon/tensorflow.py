"""Turns TensorFlow functions and frozen graphs into Tenon programs.

TensorFlow's own compiler lowers them to StableHLO. Unlike its HLO text, that form
keeps the values of large constants.
"""

import functools
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

import tenon
from tenon._storage import open_output

__all__ = ["Function", "from_function", "from_graph"]

_nest = tf.__internal__.nest
_MAIN = re.compile(r"^ *func\.func @main\((.*?)\)(?: -> (.*))? \{$", re.MULTILINE)
_TENSOR = re.compile(r"tensor<(?:[^<>]|<[^<>]*>)*>")
_OP_NAME = re.compile(r'^(#loc\d+ = loc\(".*")\)$', re.MULTILINE)
_ALIAS = re.compile(
    r"parameter_number = (\d+) : i64\}, output_index = array<i64(?:: (\d+))?>"
)


@dataclass(frozen=True)
class _Parameter:
    """A parameter of the function that TensorFlow wrote."""

    type: str
    name: str = ""
    variable: Any = None
    update: int | None = None  # The result that is the variable's next value.
    constant: NDArray[Any] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    """A TensorFlow function, for arguments of fixed shapes and types.

    The program takes the arrays among the arguments and then `variables`. It returns
    the function's arrays and then the next value of each variable that it assigns.
    """

    _module: str
    _parameters: tuple[_Parameter, ...]
    _inputs: Any  # (args, kwargs), with a TensorSpec for each array.
    _outputs: Any  # With a TensorSpec for each array.

    @property
    def variables(self) -> list[Any]:
        return [p.variable for p in self._parameters if p.variable is not None]

    def frozen(self) -> "Function":
        """Returns a copy in which variables that are only read keep today's values."""
        parameters = tuple(
            replace(p, variable=None, constant=p.variable.numpy())
            if p.variable is not None and p.update is None
            else p
            for p in self._parameters
        )
        return replace(self, _parameters=parameters)

    def text(self) -> str:
        """Returns the program as StableHLO."""
        main = _find_main(self._module)
        names = [n for n, spec in _named_leaves(self._outputs) if spec is not None]
        entry = _write_entry(self._parameters, _TENSOR.findall(main[2] or ""), names)
        inner = main[0].replace("@main", "private @tensorflow", 1)
        before, after = self._module[: main.start()], self._module[main.end() :]
        return before + entry + inner + after

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the frozen program, for `tenon aot` and the other commands."""
        with open_output(Path(path)) as file:
            file.write(self.frozen().text().encode())

    @functools.cached_property
    def _executable(self) -> tenon.Executable:
        return tenon.compile(self.text())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Reads and assigns variables as TensorFlow would, and returns NumPy arrays."""
        arrays = []
        try:
            leaves = _nest.flatten_up_to(self._inputs, (args, kwargs))
        except (TypeError, ValueError) as error:
            wanted = ", ".join(name for name, _ in _named_arguments(*self._inputs))
            raise TypeError(f"the function was made for ({wanted})") from error
        for leaf, traced in zip(leaves, tf.nest.flatten(self._inputs), strict=True):
            if isinstance(traced, tf.TensorSpec):
                arrays.append(leaf.numpy() if tf.is_tensor(leaf) else leaf)
            elif not _is_same(leaf, traced):
                raise ValueError(f"the function was made for {traced!r}, not {leaf!r}")
        results = self._executable(*arrays, *(v.numpy() for v in self.variables))
        for parameter in self._parameters:
            if parameter.update is not None:
                parameter.variable.assign(results[parameter.update])
        remaining = iter(results)
        return tf.nest.map_structure(
            lambda spec: None if spec is None else next(remaining), self._outputs
        )


def from_function(
    function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Function:
    """Converts a `tf.function`, a Keras model or any callable that TensorFlow can trace.

    Tensors, arrays and `TensorSpec`s among the arguments become parameters, and the
    other values are fixed. They default to the function's input signature.
    """
    if not args and not kwargs:
        args, kwargs = _signature_of(function)
    inputs = tf.nest.map_structure(_spec_or_value, (args, kwargs))
    specs = {
        position: (leaf.name or name, leaf)
        for position, (name, leaf) in enumerate(_named_arguments(*inputs))
        if isinstance(leaf, tf.TensorSpec)
    }
    for name, spec in specs.values():
        if not spec.shape.is_fully_defined():
            raise ValueError(f"{name} has the shape {spec.shape}; give all its sizes")

    def flat(*tensors: Any) -> Any:
        leaves = tf.nest.flatten(inputs)
        for position, tensor in zip(specs, tensors, strict=True):
            leaves[position] = tensor
        given_args, given_kwargs = tf.nest.pack_sequence_as(inputs, leaves)
        return function(*given_args, **given_kwargs)

    compiled = tf.function(flat, jit_compile=True)
    unnamed = [tf.TensorSpec(spec.shape, spec.dtype) for _, spec in specs.values()]
    concrete = compiled.get_concrete_function(*unnamed)
    module = compiled.experimental_get_compiler_ir(*unnamed)(stage="stablehlo")
    # TensorFlow's lines are all in its own source, so the op's name stands in as a file.
    module = _OP_NAME.sub(r"\1:0:0)", module)
    outputs = tf.nest.map_structure(_spec_of_output, concrete.structured_outputs)
    names = [name for name, _ in specs.values()]
    return Function(module, _read_parameters(module, names, concrete), inputs, outputs)


def from_graph(
    graph: Any,
    feeds: Sequence[str] | Mapping[str, Sequence[int]],
    fetches: Sequence[str],
) -> Function:
    """Converts a frozen graph: a `GraphDef`, its bytes, or the path of a file of them.

    `feeds` names tensors, as "x" or "x:0", with their shapes if the graph leaves sizes
    open. The function takes the feeds in that order, and returns a list of the fetches.
    """
    if isinstance(feeds, str) or isinstance(fetches, str):
        raise TypeError("feeds and fetches must be lists of names")
    if isinstance(graph, str | os.PathLike):
        graph = Path(graph).read_bytes()
    if isinstance(graph, bytes):
        graph = tf.compat.v1.GraphDef.FromString(graph)
    whole = tf.compat.v1.wrap_function(
        lambda: tf.graph_util.import_graph_def(graph, name=""), []
    )

    def find(name: str) -> Any:
        return whole.graph.get_tensor_by_name(name if ":" in name else f"{name}:0")

    specs = []
    for name in feeds:
        given = feeds[name] if isinstance(feeds, Mapping) else None
        shape = find(name).shape.merge_with(given)
        specs.append(tf.TensorSpec(shape, find(name).dtype, name))
    pruned = whole.prune(list(map(find, feeds)), list(map(find, fetches)))
    return from_function(lambda *tensors: pruned(*tensors), *specs)


def _signature_of(function: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        args, kwargs = function.structured_input_signature
        return tuple(args), dict(kwargs)
    return tuple(getattr(function, "input_signature", None) or ()), {}


def _spec_or_value(leaf: Any) -> Any:
    if isinstance(leaf, tf.Tensor | np.ndarray | np.generic):
        return tf.TensorSpec(leaf.shape, leaf.dtype)
    return leaf


def _spec_of_output(leaf: Any) -> Any:
    if leaf is not None and not isinstance(leaf, tf.Tensor):
        raise TypeError(f"results must be dense tensors, not {type(leaf).__name__}")
    return _spec_or_value(leaf)


def _is_same(given: Any, traced: Any) -> bool:
    is_plain = isinstance(traced, int | float | complex | str | bytes)
    return given is traced or (
        is_plain and type(given) is type(traced) and given == traced
    )


def _named_leaves(structure: Any) -> list[tuple[str, Any]]:
    names = ("/".join(map(str, path)) for path in _nest.yield_flat_paths(structure))
    return list(zip(names, tf.nest.flatten(structure), strict=True))


def _named_arguments(args: Any, kwargs: Any) -> list[tuple[str, Any]]:
    positional = [(f"arg{name}", leaf) for name, leaf in _named_leaves(args)]
    return positional + _named_leaves(kwargs)


def _find_main(module: str) -> re.Match[str]:
    main = _MAIN.search(module)
    if main is None:
        raise ValueError("TensorFlow's StableHLO has no function `main`")
    return main


def _read_parameters(
    module: str, names: list[str], concrete: Any
) -> tuple[_Parameter, ...]:
    """TensorFlow passes what a function captures after its arguments."""
    types = _TENSOR.findall(_find_main(module)[1])
    if len(types) != len(names) + len(concrete.captured_inputs):
        raise ValueError("a captured tensor decides a shape; make it a Python value")
    updates = {int(p): int(result or 0) for p, result in _ALIAS.findall(module)}
    variables = {id(variable.handle): variable for variable in concrete.variables}
    parameters = list(map(_Parameter, types, names))
    for i, captured in enumerate(concrete.captured_inputs, len(names)):
        if (variable := variables.get(id(captured))) is not None:
            update = updates.get(i)
            parameters.append(_Parameter(types[i], variable.name, variable, update))
        else:
            parameters.append(_Parameter(types[i], constant=captured.numpy()))
    return tuple(parameters)


def _quote(text: str) -> str:
    plain = (
        chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}"
        for b in text.encode()
    )
    return f'"{"".join(plain)}"'


def _write_elements(value: NDArray[Any]) -> str:
    if value.size == 0:
        return ""
    if value.dtype == bool:
        return json.dumps(value.tolist())
    return f'"0x{value.tobytes().hex()}"'


def _write_entry(
    parameters: Sequence[_Parameter], types: list[str], names: list[str]
) -> str:
    """Writes a `main` that names the arrays, and supplies TensorFlow's with constants."""
    arguments, lines = [], []
    names = names + [p.name for p in parameters if p.update is not None]
    for i, p in enumerate(parameters):
        if p.constant is not None:
            elements = _write_elements(p.constant)
            lines.append(f"%p{i} = stablehlo.constant dense<{elements}> : {p.type}")
            continue
        alias = "" if p.update is None else f", tf.aliasing_output = {p.update} : i32"
        arguments.append(f"%p{i}: {p.type} {{jax.arg_info = {_quote(p.name)}{alias}}}")
    results = ", ".join(
        f"{type} {{jax.result_info = {_quote(name)}}}"
        for type, name in zip(types, names, strict=True)
    )
    operands = ", ".join(f"%p{i}" for i in range(len(parameters)))
    values = ", ".join(f"%r{i}" for i in range(len(types)))
    signature = f"({', '.join(p.type for p in parameters)}) -> ({', '.join(types)})"
    call = f"func.call @tensorflow({operands}) : {signature}"
    lines.append(f"{values} = {call}" if types else call)
    lines.append(f"return {values} : {', '.join(types)}" if types else "return")
    body = "".join(f"    {line}\n" for line in lines)
    return f"  func.func @main({', '.join(arguments)}) -> ({results}) {{\n{body}  }}\n"

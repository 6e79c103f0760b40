"""What Tenon's rules for JAX have in common."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import export
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

PLATFORM = "tenon"

Values = Sequence[Any]


@contextlib.contextmanager
def feature(lost: str) -> Iterator[None]:
    """Turns a failure to use JAX's private names into a warning about what is lost."""
    try:
        yield
    except (ImportError, AttributeError, LookupError, TypeError) as error:
        message = f"With JAX {jax.__version__}, Tenon runs without {lost}: {error!r}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def custom_call(ctx: Any, target: str, operands: Values, *flags: bool) -> Values:
    shapes = [aval.shape for aval in ctx.avals_out]
    dynamic = ir.ShapedType.get_dynamic_size()
    types = [
        ir.RankedTensorType.get(
            [dynamic if export.is_symbolic_dim(size) else size for size in aval.shape],
            mlir.dtype_to_ir_type(aval.dtype),
        )
        for aval in ctx.avals_out
    ]
    is_static = all(each.has_static_shape for each in types)
    sizes = [] if is_static else [_shape_operand(ctx, shape) for shape in shapes]
    config = ",".join(str(int(flag)) for flag in flags)
    call = stablehlo.CustomCallOp(
        types,
        [*operands, *sizes],
        call_target_name=ir.StringAttr.get(target),
        backend_config=ir.StringAttr.get(config),
    )
    if sizes:
        positions = np.arange(len(sizes), dtype=np.int64) + len(operands)
        call.attributes["indices_of_shape_operands"] = ir.DenseElementsAttr.get(
            positions
        )
    return list(call.results)


def _shape_operand(ctx: Any, shape: Sequence[Any]) -> Any:
    """Tells whoever specialises a shape-polymorphic program the shape of a result."""
    from jax._src.interpreters.mlir import eval_dynamic_shape_as_tensor

    return eval_dynamic_shape_as_tensor(ctx, tuple(shape))

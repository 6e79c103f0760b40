"""Lowers JAX's matrix factorisations to the custom calls that Tenon knows.

QR needs no rule here, since JAX's default is such a call already.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import export, lax
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir
from jax.lax import linalg

from tenon._jax import PLATFORM, feature

Values = Sequence[Any]


def register_linalg() -> None:
    rules: dict[str, Callable[..., Values]] = {
        "eig": _eig,
        "eigh": _eigh,
        "hessenberg": _hessenberg,
        "lu": _lu,
        "schur": _schur,
        "svd": _svd,
        "tridiagonal": _tridiagonal,
    }
    for name, rule in rules.items():
        with feature(f"jax.lax.linalg.{name}"):
            primitive = getattr(linalg, f"{name}_p")
            mlir.register_lowering(primitive, rule, platform=PLATFORM)

    with feature("QR with pivoting"):
        from jax._src.lax.linalg import geqp3_p

        mlir.register_lowering(geqp3_p, _pivoted_qr, platform=PLATFORM)


def _call(ctx: Any, target: str, operands: Values, *flags: bool) -> Values:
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


def _take(x: Any, subset: tuple[int, int], axis: int) -> Any:
    return lax.slice_in_dim(x, *subset, axis=axis)


def _eig(
    ctx: Any,
    a: Any,
    *,
    compute_left_eigenvectors: bool,
    compute_right_eigenvectors: bool,
    **_: Any,
) -> Values:
    return _call(
        ctx, "tenon.eig", [a], compute_left_eigenvectors, compute_right_eigenvectors
    )


def _eigh(
    ctx: Any, a: Any, *, lower: bool, subset_by_index: tuple[int, int] | None, **_: Any
) -> Values:
    if subset_by_index is None:
        return _call(ctx, "Eigh", [a], lower)

    def subset(matrix: Any) -> Values:
        whole = linalg.eigh(matrix, lower=lower, symmetrize_input=False)
        return [_take(part, subset_by_index, -1) for part in whole]

    return list(mlir.lower_fun(subset)(ctx, a))


def _hessenberg(ctx: Any, a: Any) -> Values:
    return _call(ctx, "tenon.hessenberg", [a])


def _lu(ctx: Any, a: Any) -> Values:
    return _call(ctx, "LuDecomposition", [a])


def _pivoted_qr(ctx: Any, a: Any, fixed_columns: Any, **_: Any) -> Values:
    return _call(ctx, "tenon.pivoted_qr", [a, fixed_columns])


def _schur(
    ctx: Any, a: Any, *, compute_schur_vectors: bool, sort_eig_vals: bool, **_: Any
) -> Values:
    if sort_eig_vals:
        raise NotImplementedError("Tenon does not sort a Schur form's eigenvalues")
    return _call(ctx, "tenon.schur", [a], compute_schur_vectors)


def _svd(
    ctx: Any,
    a: Any,
    *,
    full_matrices: bool,
    compute_uv: bool,
    subset_by_index: tuple[int, int] | None,
    **_: Any,
) -> Values:
    if subset_by_index in (None, (0, min(ctx.avals_in[0].shape[-2:]))):
        return _call(ctx, "tenon.svd", [a], compute_uv, full_matrices)

    def subset(matrix: Any) -> Values:
        assert subset_by_index is not None
        if not compute_uv:
            return [_take(linalg.svd(matrix, compute_uv=False), subset_by_index, -1)]
        u, s, vh = linalg.svd(matrix, full_matrices=False, compute_uv=True)
        return [
            _take(part, subset_by_index, axis)
            for part, axis in ((s, -1), (u, -1), (vh, -2))
        ]

    return list(mlir.lower_fun(subset)(ctx, a))


def _tridiagonal(ctx: Any, a: Any, *, lower: bool) -> Values:
    return _call(ctx, "tenon.tridiagonal", [a], lower)

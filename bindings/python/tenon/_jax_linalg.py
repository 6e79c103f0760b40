"""Lowers JAX's matrix factorisations to the custom calls that Tenon knows.

QR needs no rule here, since JAX's default is such a call already.
"""

from collections.abc import Callable
from enum import Enum
from typing import Any

from jax import lax
from jax.interpreters import mlir
from jax.lax import linalg

from tenon._jax_lowering import Values, custom_call, primitive_named, register_rule
from tenon._jax_private import feature
from tenon._jax_reflectors import multiply_by_q
from tenon._jax_tridiagonal import solve_tridiagonal

# The target for each method that a caller may name.
_EIG_TARGETS = {"DEFAULT": "tenon.eig", "LAPACK": "tenon.eig"}
_EIGH_TARGETS = {
    "DEFAULT": "Eigh",
    "JACOBI": "tenon.eigh_by_jacobi",
    "QR": "tenon.eigh_by_reduction",
}
_SVD_TARGETS = {
    "DEFAULT": "tenon.svd",
    "DIVIDE_AND_CONQUER": "tenon.svd_by_division",
    "JACOBI": "tenon.svd_by_jacobi",
    "QR": "tenon.svd_by_qr",
}


def register_linalg() -> None:
    rules: dict[str, Callable[..., Values]] = {
        "eig": _eig,
        "eigh": _eigh,
        "geqp3": _pivoted_qr,
        "hessenberg": _hessenberg,
        "lu": _lu,
        "ormqr": mlir.lower_fun(multiply_by_q, multiple_results=False),
        "schur": _schur,
        "svd": _svd,
        "tridiagonal": _tridiagonal,
        "tridiagonal_solve": mlir.lower_fun(solve_tridiagonal, multiple_results=False),
    }
    for name, rule in rules.items():
        with feature(f"its own {name}"):
            register_rule(primitive_named(name), rule)


def _target_for(method: Enum | None, targets: dict[str, str]) -> str:
    name = "DEFAULT" if method is None else method.name
    if name in targets:
        return targets[name]
    others = ", ".join(other for other in targets if other != "DEFAULT")
    raise NotImplementedError(
        f"Tenon does not have {method}; leave it out, or choose among: {others}"
    )


def _take(x: Any, subset: tuple[int, int], axis: int) -> Any:
    return lax.slice_in_dim(x, *subset, axis=axis)


def _eig(
    ctx: Any,
    a: Any,
    *,
    compute_left_eigenvectors: bool,
    compute_right_eigenvectors: bool,
    implementation: Enum | None,
    **_: Any,
) -> Values:
    target = _target_for(implementation, _EIG_TARGETS)
    return custom_call(
        ctx, target, [a], compute_left_eigenvectors, compute_right_eigenvectors
    )


def _eigh(
    ctx: Any,
    a: Any,
    *,
    lower: bool,
    subset_by_index: tuple[int, int] | None,
    algorithm: Any,
    **_: Any,
) -> Values:
    if subset_by_index is None:
        return custom_call(ctx, _target_for(algorithm, _EIGH_TARGETS), [a], lower)

    def subset(matrix: Any) -> Values:
        whole = linalg.eigh(
            matrix, lower=lower, symmetrize_input=False, implementation=algorithm
        )
        return [_take(part, subset_by_index, -1) for part in whole]

    return list(mlir.lower_fun(subset)(ctx, a))


def _hessenberg(ctx: Any, a: Any) -> Values:
    return custom_call(ctx, "tenon.hessenberg", [a])


def _lu(ctx: Any, a: Any) -> Values:
    return custom_call(ctx, "LuDecomposition", [a])


def _pivoted_qr(ctx: Any, a: Any, fixed_columns: Any, **_: Any) -> Values:
    return custom_call(ctx, "tenon.pivoted_qr", [a, fixed_columns])


def _schur(
    ctx: Any, a: Any, *, compute_schur_vectors: bool, sort_eig_vals: bool, **_: Any
) -> Values:
    if sort_eig_vals:
        raise NotImplementedError("Tenon does not sort a Schur form's eigenvalues")
    return custom_call(ctx, "tenon.schur", [a], compute_schur_vectors)


def _svd(
    ctx: Any,
    a: Any,
    *,
    full_matrices: bool,
    compute_uv: bool,
    subset_by_index: tuple[int, int] | None,
    algorithm: Any = None,
    **_: Any,
) -> Values:
    if subset_by_index in (None, (0, min(ctx.avals_in[0].shape[-2:]))):
        return custom_call(
            ctx, _target_for(algorithm, _SVD_TARGETS), [a], compute_uv, full_matrices
        )

    def subset(matrix: Any) -> Values:
        assert subset_by_index is not None
        if not compute_uv:
            s = linalg.svd(matrix, compute_uv=False, algorithm=algorithm)
            return [_take(s, subset_by_index, -1)]
        u, s, vh = linalg.svd(
            matrix, full_matrices=False, compute_uv=True, algorithm=algorithm
        )
        return [
            _take(part, subset_by_index, axis)
            for part, axis in ((s, -1), (u, -1), (vh, -2))
        ]

    return list(mlir.lower_fun(subset)(ctx, a))


def _tridiagonal(ctx: Any, a: Any, *, lower: bool) -> Values:
    return custom_call(ctx, "tenon.tridiagonal", [a], lower)

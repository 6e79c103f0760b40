"""Decides by which rules JAX lowers a program for Tenon."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import export
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from tenon._jax_backend import PLATFORM, is_tenon
from tenon._jax_private import Private, feature

Values = Sequence[Any]
Rule = Callable[..., Any]

# JAX's rules for these on `cpu` call out of the program, or suit XLA's weaknesses.
_BETTER_GENERIC = {
    "cholesky",
    "conv_general_dilated",
    "dot_general",
    "dot_general_ext",
    "geqrf",
    "householder_product",
    "random_gamma_grad",
    "select_and_scatter_add",
    "threefry2x32",
    "triangular_solve",
}


_own_rules: dict[Any, tuple[Rule, Rule | None]] = {}


def primitive_named(name: str) -> Any:
    """Returns one of JAX's that has a rule for `cpu`."""
    return {each.name: each for each in Private.PLATFORM_RULES.get()["cpu"]}[name]


def generic_rule(primitive: Any) -> Rule:
    rule: Rule = Private.GENERIC_RULES.get()[primitive].rule
    return rule


def register_rule(primitive: Any, rule: Rule, portable: Rule | None = None) -> None:
    """Has Tenon use the rule under either of its names.

    XLA must be able to run what is exported for `cpu`. That gets the `portable` rule, or
    else JAX's.
    """
    mlir.register_lowering(primitive, rule, platform=PLATFORM)
    _own_rules[primitive] = rule, portable


def use_own_rules_as_cpu() -> None:
    with feature("its own lowerings as `cpu`"):
        for primitive, rules in _own_rules.items():
            register_as_cpu(primitive, *rules)
        for primitive in list(Private.PLATFORM_RULES.get()["cpu"]):
            if primitive.name in _BETTER_GENERIC:
                register_as_cpu(primitive, generic_rule(primitive))


def register_as_cpu(
    primitive: Any, own_rule: Rule, portable: Rule | None = None
) -> None:
    entry = Private.PLATFORM_RULES.get()["cpu"].get(primitive)
    entry = entry or Private.GENERIC_RULES.get()[primitive]

    def lower(ctx: Any, *operands: Any, **params: Any) -> Any:
        rule = own_rule if is_for_tenon_as_cpu(ctx) else portable or entry.rule
        return rule(ctx, *operands, **params)

    mlir.register_lowering(primitive, lower, platform="cpu", inline=entry.inline)


def is_for_tenon_as_cpu(ctx: Any) -> bool:
    module = ctx.module_context
    return (
        tuple(module.platforms) == ("cpu",)
        and not module.lowering_parameters.for_export
        and is_tenon(module.get_backend(optional=True))
    )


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
    return Private.SHAPE_AS_OPERAND.get()(ctx, tuple(shape))

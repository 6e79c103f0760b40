"""Lets Tenon, as `cpu`, call the programs that were exported for `tenon`."""

import dataclasses
import functools
from typing import Any

import jax
from jax.interpreters import mlir

from tenon._jax_backend import PLATFORM
from tenon._jax_lowering import Rule, generic_rule, is_for_tenon_as_cpu
from tenon._jax_private import Private, feature


def accept_exported_programs() -> None:
    with feature("programs that were exported for `tenon`"):
        call = Private.CALL_EXPORTED.get()
        mlir.register_lowering(call, functools.partial(_lower, generic_rule(call)))
        call.def_effectful_abstract_eval(functools.partial(_infer, call.abstract_eval))


def _lower(lower: Rule, ctx: Any, *operands: Any, exported: Any) -> Any:
    """Takes the program's form for `tenon` in place of any for `cpu`."""
    if PLATFORM in exported.platforms and is_for_tenon_as_cpu(ctx):
        swapped = {PLATFORM: "cpu", "cpu": PLATFORM}
        platforms = tuple(swapped.get(name, name) for name in exported.platforms)
        exported = dataclasses.replace(exported, platforms=platforms)
    return lower(ctx, *operands, exported=exported)


def _infer(infer: Rule, *operands: Any, **params: Any) -> Any:
    results, effects = infer(*operands, **params)
    return tuple(map(_on_present_devices, results)), effects


def _on_present_devices(array_type: Any) -> Any:
    """A mesh names the platform of its devices, and JAX combines only equal meshes."""
    sharding = array_type.sharding
    if getattr(sharding.mesh.abstract_device, "platform", None) != PLATFORM:
        return array_type
    present = jax.sharding.Mesh(jax.devices(PLATFORM)[:1], "any").abstract_mesh
    mesh = sharding.mesh.update(abstract_device=present.abstract_device)
    return array_type.update(sharding=sharding.update(mesh=mesh))

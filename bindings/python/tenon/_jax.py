"""Registers Tenon with JAX."""

from tenon import _jax_adapter, _jax_ffi, _jax_partitioning, _jax_runs
from tenon._jax_backend import is_default_backend, register_backend
from tenon._jax_derivatives import register_derivatives
from tenon._jax_exported import accept_exported_programs
from tenon._jax_linalg import register_linalg
from tenon._jax_lowering import prefer_generic_rules
from tenon._jax_math import register_math
from tenon._jax_own_name import unlock_features


def initialize() -> None:
    """Called once by JAX, before it creates any backend."""
    register_backend()
    _jax_adapter.attach(
        _jax_runs.is_interruptible, _jax_ffi.serve_callback, _jax_partitioning.partition
    )
    _jax_runs.watch_runs()
    _jax_ffi.share_handlers()
    _jax_ffi.guard_buffer_callbacks()
    _jax_partitioning.watch_inspectors()
    unlock_features()

    register_linalg()
    register_math()
    prefer_generic_rules()
    # These change JAX's rules for every platform.
    if is_default_backend():
        accept_exported_programs()
        register_derivatives()

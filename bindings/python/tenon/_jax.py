"""Registers Tenon with JAX."""

from tenon import _jax_adapter, _jax_ffi, _jax_partitioning, _jax_runs
from tenon._jax_backend import register_backend
from tenon._jax_derivatives import register_derivatives
from tenon._jax_exported import accept_exported_programs
from tenon._jax_linalg import register_linalg
from tenon._jax_lowering import use_own_rules_as_cpu
from tenon._jax_math import register_math
from tenon._jax_own_name import unlock_features


def initialize() -> None:
    """Called once by JAX, before it creates any backend."""
    register_backend(on_chosen=_change_shared_rules)
    _jax_adapter.attach(
        _jax_runs.is_interruptible, _jax_ffi.serve_callback, _jax_partitioning.partition
    )
    _jax_runs.watch_runs()
    _jax_ffi.share_handlers()
    _jax_partitioning.watch_inspectors()
    unlock_features()

    register_linalg()
    register_math()


def _change_shared_rules() -> None:
    """These are XLA's too, so they are left alone unless Tenon is the default backend."""
    use_own_rules_as_cpu()
    _jax_ffi.guard_buffer_callbacks()
    accept_exported_programs()
    register_derivatives()

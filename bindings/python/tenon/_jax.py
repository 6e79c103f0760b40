"""Registers Tenon as the JAX platform `tenon`.

JAX keeps several features to the platforms that it knows, behind private names. Each
is switched on by itself, so a JAX that has moved one name loses only that feature.
"""

import functools
from typing import Any

import jax
from jax.interpreters import mlir

from tenon import _jax_runs
from tenon._jax_linalg import register_linalg
from tenon._jax_lowering import PLATFORM, feature
from tenon._jax_math import register_math
from tenon._paths import library_options, pjrt_library

# Below the CPU's 0, so that installing Tenon changes nobody's default backend.
_PRIORITY = -100


def initialize() -> None:
    """Called once by JAX, before it creates any backend."""
    from jax._src import xla_bridge

    library = str(pjrt_library())
    xla_bridge.register_plugin(
        PLATFORM, library_path=library, priority=_PRIORITY, options=_client_options
    )
    _keep_cpu_backend()
    register_linalg()
    register_math()
    _jax_runs.attach()

    with feature("a quiet start, so its failure would stop JAX's other backends"):
        registration = xla_bridge._backend_factories[PLATFORM]
        registration.fail_quietly = True
        registration.experimental = False

    with feature("buffer donation"):
        from jax._src.interpreters.mlir import _platforms_with_donation

        _platforms_with_donation.append(PLATFORM)

    with feature("host callbacks"):
        from jax._src import callback

        callback.emit_python_callback = _over_channels(callback.emit_python_callback)

    with feature("reporting each failed callback exactly once"):
        from jax._src.dispatch import RuntimeTokenSet

        _jax_runs.watch_errors(jax.errors.JaxRuntimeError)
        _jax_runs.report_failures_once(RuntimeTokenSet)

    # This needs `unsafe_buffer_pointer` as jaxlib has it, so it comes before the change below.
    with feature("an error for a callback that waits for its own run"):
        from jax._src.array import ArrayImpl
        from jaxlib import xla_client

        _jax_runs.guard_waits(ArrayImpl, xla_client)

    with feature("jax.debug.callback"):
        from jax._src.debugging import debug_callback_lowering, debug_callback_p

        _register_callback_rule(debug_callback_p, debug_callback_lowering)

    with feature("jax.debug.print"):
        from jax._src.debugging import debug_print_lowering_rule, debug_print_p

        _register_callback_rule(debug_print_p, debug_print_lowering_rule)

    with feature("checkify.check outside checkify.checkify"):
        from jax._src.checkify import check_lowering_rule, check_p

        _register_callback_rule(check_p, check_lowering_rule)

    with feature("unsafe_buffer_pointer on an array that waits for a callback"):
        from jax._src.array import ArrayImpl

        _wait_before_taking_addresses(ArrayImpl)

    with feature("an error for compiling in a forked child"):
        from jax._src import compiler

        compiler.backend_compile_and_load = _refused_after_fork(
            compiler.backend_compile_and_load
        )

    with feature("JAX's persistent compilation cache"):
        from jax._src import compilation_cache

        compilation_cache.is_cache_used = _also_for_tenon(
            compilation_cache.is_cache_used
        )


def _client_options() -> dict[str, str]:
    """Called when the backend is made, and so after `jax.distributed.initialize`."""
    options = library_options()
    # That is where JAX keeps `local_device_ids`.
    visible = jax.config.values.get("jax_cuda_visible_devices", "all")
    if visible != "all":
        options["cuda_devices"] = visible
    return options


def _keep_cpu_backend() -> None:
    """JAX hands a callback its arguments on a CPU device, so it needs that backend."""
    platforms = jax.config.values["jax_platforms"] or ""
    if PLATFORM in platforms.split(",") and "cpu" not in platforms.split(","):
        jax.config.update("jax_platforms", f"{platforms},cpu")


def _register_callback_rule(primitive: Any, rule: Any) -> None:
    # Each use needs channels of its own, so a lowering cannot be reused.
    mlir.register_lowering(primitive, rule, platform=PLATFORM, cacheable=False)


def _wait_before_taking_addresses(array_type: Any) -> None:
    """A result gets its memory when its run starts, which may be after a callback.

    jaxlib would wait for that while it holds the interpreter's lock.
    """
    address_of = array_type.unsafe_buffer_pointer

    def unsafe_buffer_pointer(array: Any) -> Any:
        if not array.is_deleted() and array.platform() == PLATFORM:
            array.block_until_ready()
        return address_of(array)

    array_type.unsafe_buffer_pointer = unsafe_buffer_pointer


def _refused_after_fork(compile_and_load: Any) -> Any:
    """jaxlib 0.10 hands a compilation to a thread of its own, which a child lacks."""

    @functools.wraps(compile_and_load)
    def checked(backend: Any, *args: Any, **options: Any) -> Any:
        if backend.platform == PLATFORM:
            backend.local_devices()[0].memory_stats()  # Fails for an inherited client.
        return compile_and_load(backend, *args, **options)

    return checked


def _also_for_tenon(is_cache_used: Any) -> Any:
    """Gives Tenon the CPU's answer, if the cache has a folder.

    Without one, JAX would compute a key for each program and have no use for it.
    """

    @functools.wraps(is_cache_used)
    def for_any_platform(backend: Any) -> Any:
        if backend.platform != PLATFORM:
            return is_cache_used(backend)
        has_folder = bool(jax.config.values["jax_compilation_cache_dir"])
        return has_folder and is_cache_used(_Disguised(backend, platform="cpu"))

    return for_any_platform


class _Disguised:
    """An object of JAX's, with other values for some of its attributes."""

    def __init__(self, original: Any, **attributes: Any) -> None:
        self._original = original
        vars(self).update(attributes)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


def _over_channels(emit: Any) -> Any:
    """Makes `emit` lower Tenon's callbacks as it does a TPU's: to `send` and `recv`."""

    @functools.wraps(emit)
    def emit_for_any_platform(
        ctx: Any, callback: Any, *args: Any, **options: Any
    ) -> Any:
        if tuple(ctx.module_context.platforms) == (PLATFORM,):
            ctx = ctx.replace(
                module_context=_Disguised(ctx.module_context, platforms=("tpu",))
            )
            options.pop("partitioned", None)  # JAX refuses it for a TPU.
            callback = functools.partial(_jax_runs.call_back, callback)
        return emit(ctx, callback, *args, **options)

    return emit_for_any_platform

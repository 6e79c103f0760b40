"""Lets the platform `tenon` have what JAX keeps to the platforms that it knows.

Tenon goes by that name on a GPU, and beside XLA's CPU backend.
"""

import functools
from typing import Any

import jax
from jax.interpreters import mlir

from tenon import _jax_runs
from tenon._jax_backend import PLATFORM
from tenon._jax_private import Private, feature


def unlock_features() -> None:
    with feature("buffer donation"):
        Private.DONATING_PLATFORMS.get().append(PLATFORM)

    with feature("JAX's persistent compilation cache"):
        Private.IS_CACHE_USED.wrap(_is_cache_used)

    with feature("host callbacks"):
        Private.EMIT_CALLBACK.wrap(_emit_over_channels)

    for name, private in (
        ("jax.debug.callback", Private.DEBUG_CALLBACK),
        ("jax.debug.print", Private.DEBUG_PRINT),
        ("checkify.check outside checkify.checkify", Private.CHECK),
    ):
        with feature(name):
            rule = Private.PLATFORM_RULES.get()["cpu"][private.get()].rule
            # Each use needs channels of its own, so a lowering cannot be reused.
            mlir.register_lowering(private.get(), rule, PLATFORM, cacheable=False)


class _Disguised:
    """An object of JAX's, with other values for some of its attributes."""

    def __init__(self, original: Any, **attributes: Any) -> None:
        self._original = original
        vars(self).update(attributes)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


def _is_cache_used(ask_jax: Any, backend: Any) -> Any:
    """Gives Tenon the CPU's answer, if the cache has a folder.

    Without one, JAX would compute a key for each program and have no use for it.
    """
    if backend.platform != PLATFORM:
        return ask_jax(backend)
    has_folder = bool(jax.config.values["jax_compilation_cache_dir"])
    return has_folder and ask_jax(_Disguised(backend, platform="cpu"))


def _emit_over_channels(
    emit: Any, ctx: Any, callback: Any, *args: Any, **options: Any
) -> Any:
    """Lowers a callback as for a TPU, to `send` and `recv`.

    jaxlib gives a run the callables of custom calls only on platforms that it knows.
    """
    if tuple(ctx.module_context.platforms) == (PLATFORM,):
        ctx = ctx.replace(
            module_context=_Disguised(ctx.module_context, platforms=("tpu",))
        )
        options.pop("partitioned", None)  # JAX refuses it for a TPU.
        callback = functools.partial(_jax_runs.call_back, callback)
    return emit(ctx, callback, *args, **options)

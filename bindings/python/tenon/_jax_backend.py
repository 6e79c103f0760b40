"""Makes Tenon a backend of JAX's, and its `cpu` backend if the user has chosen it."""

import functools
import logging
import os
import re
from collections.abc import Callable
from typing import Any

import jax

from tenon._jax_private import Private, feature
from tenon._paths import library_options, pjrt_library, variable

PLATFORM = "tenon"

# Below the CPU's 0, so that installing Tenon changes nobody's default backend.
_PRIORITY = -100

_COLLECTIVE = re.compile(
    r'"stablehlo\.((?:all|collective)_\w+|reduce_scatter)"(\(.*?\)).*'
)


def is_tenon(backend: Any) -> bool:
    """Its `platform` does not tell, since that may be `cpu`."""
    return backend is not None and "Tenon " in backend.platform_version


def register_backend(on_chosen: Callable[[], None]) -> None:
    """`on_chosen` is called once, if a client is made while Tenon is the user's choice."""
    Private.REGISTER_PLUGIN.get()(
        PLATFORM,
        library_path=str(pjrt_library()),
        priority=_PRIORITY,
        options=_client_options,
    )
    # JAX starts only the backends that are listed, and cannot do without `cpu`.
    if PLATFORM in _platforms() and "cpu" not in _platforms():
        jax.config.update("jax_platforms", ",".join([*_platforms(), "cpu"]))
    asked = os.environ.get("JAX_PLATFORMS", "").split(",")[0]
    if asked == PLATFORM and PLATFORM not in _platforms():
        logging.getLogger("tenon").warning(
            "JAX_PLATFORMS names Tenon, but the program has set jax_platforms to %r, as "
            "numpyro.set_platform does. It runs without Tenon.",
            ",".join(_platforms()),
        )

    with feature("a quiet start, so its failure would stop JAX's other backends"):
        registration = Private.BACKEND_REGISTRATIONS.get()[PLATFORM]
        registration.fail_quietly = True
        registration.experimental = False

    with feature("its own rules as the default backend"):
        _notice_choice(Private.BACKEND_REGISTRATIONS.get()[PLATFORM], on_chosen)

    with feature('jax.devices("cpu"), which then gives XLA\'s'):
        _serve_as_cpu(Private.BACKEND_REGISTRATIONS.get()["cpu"])

    with feature("an error for compiling in a forked child"):
        Private.COMPILE.wrap(_compile_unless_forked)

    with feature("cost_analysis() before compiling"):
        Private.LOWERED_COSTS.wrap(_costs_of_lowered)

    with feature("as_text() for a sharded program"):
        Private.COMPILED_TEXT.wrap(_text_of_compiled)


def _platforms() -> list[str]:
    names: str = jax.config.values["jax_platforms"] or ""
    return names.split(",")


def _client_options() -> dict[str, str]:
    """Called when the backend is made, and so after `jax.distributed.initialize`."""
    options = library_options() | {"platform_name": PLATFORM}
    # That is where JAX keeps `local_device_ids`.
    visible = jax.config.values.get("jax_cuda_visible_devices", "all")
    if visible != "all":
        options["cuda_devices"] = visible
    if _platforms()[0] == PLATFORM and variable("platform_name") != PLATFORM:
        options |= _options_as_cpu()
    return options


def _options_as_cpu() -> dict[str, str]:
    """The adapter takes the name only if the plugin shares the host's memory."""
    options = {"platform_name": variable("platform_name") or "cpu"}
    if not jax.config.values.get("jax_cpu_enable_async_dispatch", True):
        options["asynchronous"] = "0"
    if (count := _cpu_device_count()) > 0 and not variable("cpu_devices"):
        options["cpu_devices"] = str(count)
    return options


def _cpu_device_count() -> int:
    """Returns how many devices XLA's CPU backend is asked for, or else 0."""
    if (count := int(jax.config.values["jax_num_cpu_devices"])) > 0:
        return count
    flags = os.environ.get("XLA_FLAGS", "")
    given = re.findall(r"--xla_force_host_platform_device_count=[\"']?(\d+)", flags)
    return int(given[-1]) if given else 0


def _notice_choice(registration: Any, on_chosen: Callable[[], None]) -> None:
    """The choice may change until the client is made, and again if JAX drops that."""
    make_client, once = registration.factory, functools.cache(on_chosen)

    def make_and_notice() -> Any:
        client = make_client()
        if PLATFORM in (_platforms()[0], jax.config.values.get("jax_platform_name")):
            once()
        return client

    registration.factory = make_and_notice


def _serve_as_cpu(registration: Any) -> None:
    """JAX makes its backends in the order of their names, so Tenon's is there first."""
    make_xla_client = registration.factory
    Private.BACKENDS.get()  # If that is missing, fail here and not in the factory.

    def make_client() -> Any:
        own = Private.BACKENDS.get().get(PLATFORM)
        return own if own is not None and own.platform == "cpu" else make_xla_client()

    registration.factory = make_client


def _compile_unless_forked(
    compile_and_load: Any, backend: Any, *args: Any, **options: Any
) -> Any:
    """jaxlib 0.10 hands a compilation to a thread of its own, which a child lacks."""
    if is_tenon(backend):
        backend.local_devices()[0].memory_stats()  # Fails for an inherited client.
    return compile_and_load(backend, *args, **options)


def _costs_of_lowered(ask_xla: Any, lowered: Any) -> Any:
    if not is_tenon(lowered.compile_args["backend"]):
        return ask_xla(lowered)
    try:
        return lowered.compile().cost_analysis()
    except RuntimeError as error:  # It may be lowered for devices that are not here.
        raise NotImplementedError("Tenon has no costs without compiling") from error


def _text_of_compiled(ask_jaxlib: Any, compiled: Any) -> Any:
    """jaxlib would want HLO, so the adapter refuses, with its own text of the program."""
    try:
        return ask_jaxlib(compiled)
    except NotImplementedError as refusal:
        _, found, text = str(refusal.__cause__).partition("Each device runs:\n")
        if not found:
            raise
    # People search the text for collectives by their names in HLO.
    return _COLLECTIVE.sub(
        lambda op: f"{op[0]}  // {op[1].replace('_', '-')}{op[2]}", text
    )

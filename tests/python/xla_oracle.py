"""XLA's CPU backend, which JAX no longer lists once Tenon has taken its name."""

import functools

import jax
from jaxlib import xla_client


@functools.cache
def xla_device():
    jax.devices()  # Tenon must be first to hear of FFI handlers.
    return xla_client.make_cpu_client(num_devices=1).devices()[0]

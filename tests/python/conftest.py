"""Runs every test, and each process that one starts, on four Tenon CPU devices."""

import os

import pytest

for name in [name for name in os.environ if name.startswith(("TENON_", "JAX_"))]:
    del os.environ[name]
os.environ.update(JAX_PLATFORMS="tenon", TENON_CPU_DEVICES="4", TENON_CACHE="off")


@pytest.fixture(scope="session")
def open_cuda():
    """Gives a device of a new client of the CUDA plugin, on the driver that the loader finds."""
    import jax
    from jax._src.lib import xla_client
    from tenon._paths import library_options, prefix

    if not (prefix() / "lib" / "tenon" / "libtenon_plugin_cuda.so").exists():
        pytest.skip("the CUDA plugin is not built")

    def open_device(**options):
        jax.devices()  # Loads the PJRT adapter.
        options = {"plugin": "cuda", **library_options(), **options}
        try:
            return xla_client.make_c_api_client("tenon", options).devices()[0]
        except jax.errors.JaxRuntimeError as error:
            if "libcuda" not in str(error):
                raise
            pytest.skip(f"there is no driver: {error}")

    return open_device

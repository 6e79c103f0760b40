"""Runs every test, and each process that one starts, on four Tenon CPU devices."""

import os

import pytest

for name in [name for name in os.environ if name.startswith(("TENON_", "JAX_"))]:
    del os.environ[name]
os.environ.update(JAX_PLATFORMS="tenon", TENON_CPU_DEVICES="4", TENON_CACHE="off")


def pytest_addoption(parser):
    parser.addoption("--gpu", default="cuda", help="the plugin that open_gpu opens")
    parser.addoption("--platform-name", default="cpu", help="or tenon, as on a GPU")


def pytest_configure(config):
    os.environ["TENON_PLATFORM_NAME"] = config.getoption("platform_name")


@pytest.fixture(scope="session")
def open_gpu(request):
    """Gives a device of a new client of a GPU's plugin, on the driver that the loader finds."""
    import jax
    from jax._src.lib import xla_client
    from tenon._paths import library_options, prefix

    plugin = request.config.getoption("gpu")
    if not (prefix() / "lib" / "tenon" / f"libtenon_plugin_{plugin}.so").exists():
        pytest.skip(f"the plugin {plugin} is not built")

    def open_device(**options):
        jax.devices()  # Loads the PJRT adapter.
        options = {"plugin": plugin, **library_options(), **options}
        try:
            return xla_client.make_c_api_client("tenon", options).devices()[0]
        except jax.errors.JaxRuntimeError as error:
            if "libcuda" not in str(error):
                raise
            pytest.skip(f"there is no driver: {error}")

    return open_device


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def device(request):
    """A JAX device for each family of schedules."""
    import jax

    if request.param == "cpu":
        return jax.devices()[0]
    libraries = ("cublaslt", "cudnn", "cufft", "cusolver")
    return request.getfixturevalue("open_gpu")(**dict.fromkeys(libraries, "off"))

"""The threads that call LAPACK, and those of the OpenBLAS that Tenon shares with SciPy."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from child import run_script
from tenon._paths import scipy_lapack


@pytest.fixture
def openblas():
    if scipy_lapack() is None:
        pytest.skip("this SciPy has no OpenBLAS of its own")
    library = ctypes.CDLL(str(scipy_lapack()))
    usual = library.scipy_openblas_get_num_threads()
    yield library
    library.scipy_openblas_set_num_threads(usual)


def symmetric(*shape):
    a = np.random.default_rng(0).normal(size=shape).astype("f4")
    return a + a.mT


def eigenvectors(a, device=0):
    return np.asarray(jnp.linalg.eigh(jax.device_put(a, jax.devices()[device]))[1])


def test_a_batch_uses_none_of_the_librarys_threads(openblas):
    """Shared among those, sums come out with other last bits."""
    batch = symmetric(8, 160, 160)
    results = []
    for count in 1, 3:
        openblas.scipy_openblas_set_num_threads(count)
        results.append(eigenvectors(batch))
        assert openblas.scipy_openblas_get_num_threads() == count
    np.testing.assert_array_equal(*results)


def test_concurrent_runs_disturb_neither_each_other_nor_the_count(openblas):
    openblas.scipy_openblas_set_num_threads(2)
    inputs = [symmetric(16, 40, 40), symmetric(520, 520)] * 2
    alone = [eigenvectors(a, device) for device, a in enumerate(inputs)]

    def repeat(device):
        for _ in range(5):
            result = eigenvectors(inputs[device], device)
            np.testing.assert_array_equal(result, alone[device])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(repeat, range(4)))
    assert openblas.scipy_openblas_get_num_threads() == 2


ON_A_SMALL_STACK = """
import threading
import jax, numpy as np

jax.config.update("jax_enable_x64", True)
matrix = jax.device_put(2 * np.eye(150, dtype=complex)).block_until_ready()
factor = jax.jit(jax.lax.linalg.lu).lower(matrix).compile()
threading.stack_size(256 * 1024)
for _ in range(5):
    thread = threading.Thread(target=lambda: print(np.trace(np.asarray(factor(matrix)[0]).real)))
    thread.start()
    thread.join()
"""


def test_a_caller_with_a_small_stack_may_factorise():
    """So little work runs on the calling thread."""
    assert run_script(ON_A_SMALL_STACK).stdout.split() == ["300.0"] * 5

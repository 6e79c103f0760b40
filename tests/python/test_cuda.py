"""Whole programs on the CUDA plugin, against XLA:CPU.

They run on the driver that the loader finds, which under ctest is the stand-in.
"""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np
import pytest
from xla_oracle import xla_device

FOLDER = Path(__file__).parents[2] / "benchmarks" / "workloads"
WORKLOADS = runpy.run_path(str(FOLDER / "programs.py"))["WORKLOADS"]
check = runpy.run_path(str(FOLDER / "compare.py"))["check"]


@pytest.fixture(scope="module")
def gpu(open_gpu):
    return open_gpu()


def run(device, function, args, donated, precision):
    placed = jax.device_put(jax.tree.map(np.array, args), device)
    with jax.default_matmul_precision(precision):
        results = jax.tree.leaves(jax.jit(function, donate_argnums=donated)(*placed))
    assert all(result.devices() == {device} for result in results)
    return [np.asarray(result) for result in results]


def assert_agrees(
    gpu, function, args, tol, mismatch=0.0, donated=(), precision="highest"
):
    expected = run(xla_device(), function, args, donated, precision)
    check(run(gpu, function, args, donated, precision), expected, tol, mismatch)


def normal(*shape, dtype=np.float32):
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
    is_complex = np.dtype(dtype).kind == "c"
    return (real + 1j * imaginary if is_complex else real).astype(dtype)


@pytest.fixture(scope="module", params=["libraries", "kernels"])
def either_gpu(request, gpu, open_gpu):
    if request.param == "libraries":
        return gpu
    return open_gpu(cublaslt="off", cudnn="off", cufft="off", cusolver="off")


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(either_gpu, name):
    workload = WORKLOADS[name]
    donated = (0,) if workload.donate else ()
    with jax.enable_x64(workload.x64):
        function, args = workload.build("small")
        assert_agrees(
            either_gpu, function, args, workload.tol, workload.mismatch, donated
        )


@pytest.mark.parametrize("name", ["matmul", "gpt2_prefill", "norm_gelu_softmax"])
def test_workload_in_bf16(gpu, name):
    function, args = WORKLOADS[name].build("small")
    args = jax.tree.map(
        lambda x: x.astype(jnp.bfloat16) if x.dtype == np.float32 else x, args
    )
    assert_agrees(gpu, function, args, WORKLOADS[name].gpu_tol)


@pytest.mark.parametrize("name", ["matmul", "mlp_train", "gpt2_prefill"])
def test_workload_at_the_default_precision(gpu, name):
    function, args = WORKLOADS[name].build("small")
    assert_agrees(gpu, function, args, WORKLOADS[name].gpu_tol, precision=None)


def gram(a):
    return a @ a.mT.conj() + jnp.eye(a.shape[-1], dtype=a.dtype)


# The phases of eigenvectors and singular vectors are free, so their products are compared.
def eigh(a):
    w, v = jnp.linalg.eigh(gram(a))
    return w, v * jnp.sqrt(w)[..., None, :] @ v.mT.conj()


def svd(a):
    u, s, vh = jnp.linalg.svd(a[..., :5], full_matrices=False)
    return s, u @ vh


LINEAR_ALGEBRA = {
    "lu": jax.lax.linalg.lu,
    "qr": jnp.linalg.qr,
    "pivoted_qr": lambda a: jsl.qr(a, pivoting=True),
    "hessenberg": jsl.hessenberg,
    "tridiagonal": lambda a: jax.lax.linalg.tridiagonal(a)[1:],
    "cholesky": lambda a: jnp.linalg.cholesky(gram(a)),
    "solve": lambda a: jnp.linalg.solve(gram(a), a[..., :3]),
    "eigh": eigh,
    "svd": svd,
}


@pytest.mark.parametrize("name", LINEAR_ALGEBRA)
@pytest.mark.parametrize(
    ("shape", "dtype", "tol"),
    [((3, 9, 9), "f4", 1e-4), ((34, 34), "c16", 1e-11)],
    ids=["f32", "c128"],
)
def test_linear_algebra(gpu, name, shape, dtype, tol):
    with jax.enable_x64(True):
        assert_agrees(gpu, LINEAR_ALGEBRA[name], [normal(*shape, dtype=dtype)], tol)

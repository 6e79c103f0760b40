"""JAX on the CUDA plugin, with the stand-in for the driver."""

import os
import socket
import subprocess
import sys
import textwrap

import pytest
from tenon._paths import prefix

LIBRARIES = (prefix() / "lib").resolve()
STANDIN = LIBRARIES.parent / "tests" / "cuda_standin"

pytestmark = pytest.mark.skipif(
    not (LIBRARIES / "tenon" / "libtenon_plugin_cuda.so").exists()
    or not (STANDIN / "libcuda.so.1").exists(),
    reason="the CUDA plugin or the stand-in is not built",
)


def run(code, **variables):
    defaults = {
        "TENON_PLUGIN": "cuda",
        "TENON_CUDA_DRIVER": str(STANDIN / "libcuda.so.1"),
        "TENON_CUBLASLT": str(STANDIN / "libcublasLt.so.13"),
    }
    source = "import jax, jax.numpy as jnp, numpy as np\n" + textwrap.dedent(code)
    return subprocess.run(
        [sys.executable, "-c", source],
        env={**os.environ, **defaults, **variables},
        capture_output=True,
        text=True,
        check=False,
    )


def check(code, **variables):
    result = run(code, **variables)
    assert result.returncode == 0, result.stderr
    return result


def test_arrays_callbacks_and_factorisations():
    check("""
        first, second = jax.devices()
        assert "stand-in" in first.device_kind
        a = np.random.default_rng(0).normal(size=(6, 6)).astype(np.float32)
        moved = jax.device_put(jnp.asarray(a) * 2, second) + 1
        assert moved.devices() == {second}
        np.testing.assert_array_equal(moved, a * 2 + 1)

        sort = lambda x: jax.pure_callback(np.sort, x, x + 1) * 2
        np.testing.assert_array_equal(jax.jit(sort)(a[0]), np.sort(a[0] + 1) * 2)

        close = lambda x, y: np.testing.assert_allclose(x, y, atol=1e-4)
        values, vectors = map(np.asarray, jnp.linalg.eig(a))
        close(a @ vectors, vectors * values)
        close(jnp.linalg.svdvals(a), np.linalg.svd(a, compute_uv=False))
        by_qr = jax.lax.linalg.svd(a, algorithm=jax.lax.linalg.SvdAlgorithm.QR)
        u, s, vh = map(np.asarray, by_qr)
        close(u * s @ vh, a)
        hollow = np.diag(a[0, 1:], -1) + np.diag(a[1, :-1], 1)
        x = jax.lax.linalg.tridiagonal_solve(a[0], 0 * a[0], a[1], a)
        close(hollow @ np.asarray(x), a)
        close(a @ np.asarray(jnp.linalg.inv(a)), np.eye(6))
        q, r, order = map(np.asarray, jax.scipy.linalg.qr(a, pivoting=True))
        close(q @ r, a[:, order])
    """)


def test_precision_decides_whether_a_product_uses_tf32():
    check("""
        a = np.full((256, 256), 1 + 2**-14, np.float32)
        b = np.ones((256, 256), np.float32)
        first = lambda precision: np.asarray(jnp.dot(a, b, precision=precision))[0, 0]
        assert first(None) == first("TF32_TF32_F32") == 256
        assert first("TF32_TF32_F32_X3") == 256 + 2**-6
        assert np.asarray(jnp.dot(a[:1], b))[0, 0] == 256
        assert first("highest") == first("F32_F32_F32") == 256 + 2**-6
    """)


def test_the_module_and_its_saved_executables_use_tf32_only_if_allowed(tmp_path):
    check(f"""
        import tenon
        a = np.full((64, 64), 1 + 2**-14, np.float32)
        b = np.ones((64, 64), np.float32)
        saved = {str(tmp_path / "saved")!r}
        for precision, allow_tf32, expected in [
            (None, False, 64 + 2**-8),
            (None, True, 64),
            ("TF32_TF32_F32", False, 64),
        ]:
            product = jax.jit(lambda a, b: jnp.dot(a, b, precision=precision))
            lowered = product.lower(a, b)
            for program in (
                jax.export.export(product)(a, b).mlir_module_serialized,
                lowered.compiler_ir().operation.get_asm(print_generic_op_form=True),
                lowered.as_text("hlo"),
            ):
                compiled = tenon.compile(program, allow_tf32=allow_tf32, save=saved)
                for executable in compiled, tenon.load(saved, recompile=True):
                    assert np.asarray(executable(a, b)[0]).flat[0] == expected, program
    """)


def test_a_process_takes_only_its_local_device_ids():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    check(
        f"""
        import ctypes, os
        jax.distributed.initialize(
            {address!r}, 1, 0, local_device_ids=[1, 3],
            cluster_detection_method="deactivate", coordinator_bind_address={address!r},
        )
        assert len(jax.local_devices()) == 2
        for device in jax.local_devices():
            jax.device_put(1.0, device).block_until_ready()

        def is_in_use(ordinal):
            flags, active = ctypes.c_uint(), ctypes.c_int()
            ctypes.CDLL(os.environ["TENON_CUDA_DRIVER"]).cuDevicePrimaryCtxGetState(
                ordinal, ctypes.byref(flags), ctypes.byref(active)
            )
            return active.value

        assert [is_in_use(ordinal) for ordinal in range(4)] == [0, 1, 0, 1]
        """,
        CUDA_STANDIN_DEVICES="4",
    )


def test_cublas_is_found_in_a_pip_package(tmp_path):
    folder = tmp_path / "nvidia" / "cu13" / "lib"
    folder.mkdir(parents=True)
    (folder / "libcublasLt.so.13").symlink_to(STANDIN / "libcublasLt.so.13")
    counters = tmp_path / "counters"
    check(
        "assert np.all(np.asarray(jnp.ones((256, 256)) @ jnp.ones((256, 256))) == 256)",
        TENON_CUBLASLT="",
        PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]),
        CUDA_STANDIN_COUNTERS=str(counters),
    )
    assert "cublasLtMatmul" in counters.read_text()


def test_no_device_is_an_error_that_says_why():
    result = run("jax.devices()", CUDA_STANDIN_DEVICES="0")
    assert result.returncode != 0
    assert "CUDA_ERROR_NO_DEVICE" in result.stderr


def test_a_callback_may_wait_for_another_threads_collectives():
    check(
        """
        from concurrent.futures import ThreadPoolExecutor

        spread = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "d"), jax.P("d"))
        x = jax.device_put(np.ones(8, "float32"), spread)
        pool = ThreadPoolExecutor(1)
        host = lambda total: pool.submit(lambda: np.asarray(x.sum())).result(60) + total
        step = jax.jit(lambda x: (x + jax.pure_callback(host, x[0], x.sum())).sum())
        assert [step(x), step(x), x.sum()] == [136, 136, 8]
        """,
        TENON_NCCL=str(STANDIN / "libnccl.so.2"),
    )

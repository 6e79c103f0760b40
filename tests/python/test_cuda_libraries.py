"""What the CUDA plugin hands to NVIDIA's libraries, against XLA:CPU.

The stand-in counts the libraries' calls. With a real driver, only the results are checked.
"""

import contextlib
import ctypes

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from test_cuda import LINEAR_ALGEBRA, WORKLOADS, assert_agrees, normal, run

BF16 = jnp.bfloat16
NHWC, NCHW = ("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")
NOT_SUPPORTED = {"cudnn": 3000, "cufft": 16, "cusolver": 9}


@pytest.fixture
def gpu(open_gpu):
    return open_gpu()


@pytest.fixture
def standin(gpu):
    driver = ctypes.CDLL("libcuda.so.1")
    if not hasattr(driver, "cudaStandinCount"):
        pytest.skip("the driver is not the stand-in")
    yield driver
    driver.cudaStandinClearFailures()


@contextlib.contextmanager
def calls(**expected):
    count = getattr(ctypes.CDLL("libcuda.so.1"), "cudaStandinCount", None)
    before = {name: count(name.encode()) for name in expected} if count else {}
    yield
    for name, start in before.items():
        assert count(name.encode()) - start == expected[name], name


def small(*shape, dtype=np.float32):
    """Integers whose products and sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(dtype)


def convolve(x, w, strides=(1, 1), padding="SAME", layout=NHWC, **options):
    return lax.conv_general_dilated(
        x, w, strides, padding, dimension_numbers=layout, **options
    )


def layer(x, w, bias, residual):
    return jax.nn.relu((x @ w if w.ndim == 2 else convolve(x, w)) + bias + residual)


LAYERS = {
    "cublasLtMatmul": [(4, 64, 128), (128, 256), (256,), (4, 64, 256)],
    "cudnnBackendExecute": [(4, 16, 16, 32), (3, 3, 32, 32), (32,), (4, 16, 16, 32)],
}


@pytest.mark.parametrize("dtype", [np.float32, BF16])
@pytest.mark.parametrize("keeps_nan", [0, 1])
@pytest.mark.parametrize("function", LAYERS)
def test_an_epilogue_is_fused_unless_its_relu_loses_a_nan(
    gpu, monkeypatch, function, keeps_nan, dtype
):
    monkeypatch.setenv("CUDA_STANDIN_RELU_KEEPS_NAN", str(keeps_nan))
    args = [small(*shape, dtype=dtype) for shape in LAYERS[function]]
    args[2][5] = np.nan
    (expected,) = run(jax.devices()[0], layer, args, (), None)
    # One call tries the ReLU, and a convolution's filter is transposed by a kernel.
    kernels = (1 - keeps_nan) + (args[1].ndim > 2)
    with calls(**{function: 2}, cuLaunchKernel=kernels):
        (result,) = run(gpu, layer, args, (), None)
    np.testing.assert_array_equal(result.astype("f4"), expected.astype("f4"))
    assert np.isnan(result[..., 5]).all()


@pytest.mark.parametrize(
    ("function", "kernels"),
    [
        (lambda x, w, v: x @ w + v, 0),
        (lambda x, w, v: (x @ w).reshape(4, 64, 256) + v, 0),
        (lambda x, w, v: x @ w + v[:, None], 1),
        (lambda x, w, v: x @ w + v + v, 1),
        (lambda x, w, v: jnp.maximum(x @ w, 1), 1),
        (lambda x, w, v: x @ w + jnp.outer(v, v), 1),
        (lambda x, w, v: ((y := x @ w) + v, y), 1),
        (lambda x, w, v: (x @ w + v) + (w.T @ w + v), 0),
    ],
)
def test_only_what_costs_no_copy_is_an_epilogue(gpu, function, kernels):
    args = [small(256, 128), small(128, 256), small(256)]
    with calls(cuLaunchKernel=kernels):
        assert_agrees(gpu, function, args, 0)


def test_the_highest_precision_rounds_a_narrow_product_before_its_bias(gpu):
    x, w = np.ones((256, 257), BF16), np.ones((257, 256), BF16)
    args = [x, w, np.full(256, -256, BF16)]
    assert run(gpu, lambda x, w, b: x @ w + b, args, (), "highest")[0].max() == 0


E4M3, E5M2 = jnp.float8_e4m3fn, jnp.float8_e5m2


@pytest.mark.parametrize(
    ("lhs", "rhs", "result", "rows", "depth", "is_claimed"),
    [
        (np.int8, np.int8, np.int32, 256, 128, True),
        (np.int8, np.int8, np.int8, 256, 128, True),
        (np.int8, np.int8, np.int32, 256, 130, False),
        (np.int8, np.int8, np.int32, 64, 512, False),  # Not worth a transpose.
        (np.uint8, np.uint8, np.int32, 256, 128, False),
        (E4M3, E4M3, BF16, 256, 128, True),
        (E5M2, E4M3, np.float32, 256, 128, True),
        (E5M2, E5M2, np.float32, 256, 128, False),
    ],
)
def test_products_of_bytes(gpu, lhs, rhs, result, rows, depth, is_claimed):
    x, w = small(rows, depth, dtype=lhs), small(depth, 256, dtype=rhs)
    expected = (x.astype(np.int64) @ w.astype(np.int64)).astype(result)
    # A kernel transposes the right operand, and converts a result that the library lacks.
    kernels = {"cuLaunchKernel": 1 + (result == np.int8)} if is_claimed else {}
    with calls(cublasLtMatmul=int(is_claimed), **kernels):
        (product,) = run(
            gpu,
            lambda x, w: lax.dot(x, w, preferred_element_type=result),
            [x, w],
            (),
            None,
        )
    np.testing.assert_array_equal(product, expected)


@pytest.mark.parametrize(
    ("image", "kernel", "options", "claims"),
    [
        ((4, 16, 16, 32), (3, 3, 32, 32), {}, 3),
        ((4, 32, 31, 32), (3, 3, 32, 32), {"strides": (2, 2)}, 3),
        ((4, 35, 35, 32), (3, 2, 32, 64), {"strides": (2, 3), "padding": "VALID"}, 3),
        ((4, 16, 16, 32), (3, 3, 32, 32), {"rhs_dilation": (2, 3)}, 3),
        ((8, 32, 32, 64), (1, 1, 64, 64), {"strides": (2, 2)}, 3),
        ((4, 32, 16, 16), (32, 32, 3, 3), {"layout": NCHW}, 3),
        ((4, 32, 16, 16), (3, 3, 32, 32), {"layout": ("NCHW", "HWIO", "NHWC")}, 3),
        (
            (4, 500, 32),
            (5, 32, 32),
            {"strides": (1,), "layout": ("NWC", "WIO", "NWC")},
            3,
        ),
        (
            (2, 32, 7, 6, 5),
            (32, 32, 3, 3, 3),
            {"strides": (1, 1, 1), "layout": None},
            3,
        ),
        # The filter's gradient has groups of examples.
        ((4, 16, 16, 64), (3, 3, 16, 64), {"feature_group_count": 4}, 2),
    ],
)
def test_a_convolution_and_its_gradients(gpu, image, kernel, options, claims):
    def both_ways(x, w):
        y, backward = jax.vjp(lambda x, w: convolve(x, w, **options), x, w)
        return y, backward(jnp.sign(y))

    with calls(cudnnBackendExecute=claims):
        assert_agrees(gpu, both_ways, [small(*image), small(*kernel)], 0)


def test_a_relu_without_a_bias_stays_a_kernel(gpu):
    args = [small(4, 16, 16, 32), small(3, 3, 32, 32)]
    with calls(cudnnBackendExecute=1, cuLaunchKernel=2):
        assert_agrees(gpu, lambda x, w: jax.nn.relu(convolve(x, w)), args, 0)


def test_a_transposed_convolution(gpu):
    def spread(x, w):
        return lax.conv_transpose(x, w, (2, 2), "SAME")

    with calls(cudnnBackendExecute=1):
        assert_agrees(gpu, spread, [small(4, 16, 16, 32), small(4, 3, 32, 32)], 0)


def test_a_convolution_keeps_every_bit_at_the_highest_precision(gpu):
    x = np.full((4, 16, 16, 32), 1 + 2**-14, np.float32)
    w = np.zeros((3, 3, 32, 32), np.float32)
    w[1, 1] = np.eye(32)
    with calls(cudnnBackendExecute=1):
        np.testing.assert_array_equal(run(gpu, convolve, [x, w], (), "highest")[0], x)


@pytest.mark.parametrize("is_double", [False, True])
@pytest.mark.parametrize("lengths", [(1200,), (1031,), (36, 35), (6, 15, 14)], ids=str)
@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_fft(gpu, name, lengths, is_double):
    def transform(x):
        return getattr(jnp.fft, name)(x, lengths, range(-len(lengths), 0)), x + 1

    kind = "f" if name == "rfftn" else "c"
    dtype = f"{kind}{(4 if kind == 'f' else 8) * (1 + is_double)}"
    last = lengths[-1] // 2 + 1 if name == "irfftn" else lengths[-1]
    x = normal(2, *lengths[:-1], last, dtype=dtype)
    with jax.enable_x64(True), calls(cufftMakePlanMany64=1):
        assert_agrees(gpu, transform, [x], 1e-13 if is_double else 1e-6)


def svd(a, full):
    u, s, vh = jnp.linalg.svd(a, full_matrices=full)
    return s, u[..., : s.shape[-1]] @ vh, u.mT.conj() @ u


FACTORISATIONS = {
    "lu": (LINEAR_ALGEBRA["lu"], 66, 70),
    "qr": (LINEAR_ALGEBRA["qr"], 70, 66),
    "complete_qr": (lambda a: jnp.linalg.qr(a, "complete"), 70, 66),
    "cholesky": (LINEAR_ALGEBRA["cholesky"], 66, 66),
    "eigh": (LINEAR_ALGEBRA["eigh"], 66, 66),
    "eigvalsh": (lambda a: jnp.linalg.eigvalsh(a, "U", symmetrize_input=False), 66, 66),
    "svd": (lambda a: svd(a, False), 70, 66),
    "full_svd": (lambda a: svd(a, True), 70, 66),
    "svdvals": (jnp.linalg.svdvals, 70, 66),
}


@pytest.mark.parametrize(("dtype", "tol"), [("f4", 1e-4), ("c16", 1e-11)])
@pytest.mark.parametrize("name", FACTORISATIONS)
def test_factorisation(gpu, name, dtype, tol):
    function, *shape = FACTORISATIONS[name]
    claims = 2 if name.endswith("qr") else 1
    with jax.enable_x64(True), calls(cusolverDnSetStream=claims):
        assert_agrees(gpu, function, [normal(2, *shape, dtype=dtype)], tol)


def test_a_failed_factorisation_gives_nans_for_its_own_matrix(gpu):
    stack = np.stack(3 * [np.eye(70, dtype=np.float32)])
    stack[0, 5, 5], stack[1, 40, 40] = -1, np.nan
    with calls(cusolverDnSpotrf=3):
        (factors,) = run(gpu, jnp.linalg.cholesky, [stack], (), None)
    assert np.isnan(factors[:2, np.tri(70, dtype=bool)]).all()
    np.testing.assert_array_equal(factors[2], stack[2])


@pytest.mark.parametrize("function", [jnp.linalg.eigvalsh, jnp.linalg.svdvals])
def test_an_infinity_gives_nans_as_values(gpu, function):
    stack = np.stack(2 * [np.eye(70, dtype=np.float32)])
    stack[0, 5, 5] = np.inf
    (values,) = run(gpu, function, [stack], (), None)
    np.testing.assert_allclose(values, [70 * [np.nan], 70 * [1]], rtol=1e-6)


def test_libraries_in_a_loop_are_captured_where_they_can_be(gpu):
    def step(x, w):
        y = jnp.fft.irfft(jnp.fft.rfft(convolve(x, w).reshape(4, -1)))
        return jnp.sign(y.round()).reshape(x.shape)

    def repeat(x, w):
        return lax.fori_loop(0, 4, lambda _, x: step(x, w), x)

    with calls(cuGraphLaunch=3, cuStreamBeginCapture=3):
        assert_agrees(gpu, repeat, [small(4, 16, 16, 32), small(3, 3, 32, 32)], 0)

    def factor(a):
        return lax.fori_loop(0, 4, lambda _, a: jnp.linalg.cholesky(a @ a.T), a)

    with calls(cusolverDnSpotrf=4, cuStreamBeginCapture=0):
        assert_agrees(gpu, factor, [np.tril(np.ones((70, 70), np.float32))], 0)


def test_a_decoding_step_is_one_launch(gpu, standin):
    decode, (cache, params, prompt, start) = WORKLOADS["gpt2_decode"].build("small")
    # With this many sequences, the larger products go to cuBLASLt.
    cache = jax.tree.map(lambda x: np.tile(x, (64, 1, 1, 1)), cache)
    prompt = np.tile(prompt, 64)
    args = jax.device_put((cache, params, prompt, start), gpu)
    captures = standin.cudaStandinCount(b"cuStreamBeginCapture")
    step = jax.jit(decode)
    # The first step is launched command by command.
    with calls(cuGraphLaunch=len(prompt) - 1):
        jax.block_until_ready(step(*args))
    assert standin.cudaStandinCount(b"cuStreamBeginCapture") > captures


PROGRAMS = {
    "cudnn": (convolve, [small(4, 16, 16, 32), small(3, 3, 32, 32)]),
    "cufft": (jnp.fft.rfft, [normal(2048)]),
    "cusolver": (LINEAR_ALGEBRA["cholesky"], [normal(66, 66)]),
}
QUESTIONS = {
    "cudnn": "cudnnBackendFinalize",
    "cufft": "cufftMakePlanMany64",
    "cusolver": "cusolverDnSpotrf_bufferSize",
}
NO_CALLS = {"cudnnBackendExecute": 0, "cufftExecR2C": 0, "cusolverDnSpotrf": 0}


@pytest.mark.parametrize("library", PROGRAMS)
def test_kernels_serve_where_a_library_has_no_algorithm(gpu, standin, library):
    question = QUESTIONS[library].encode()
    standin.cudaStandinFailCall(question, ctypes.c_int64(0), NOT_SUPPORTED[library])
    with calls(**NO_CALLS):
        assert_agrees(gpu, *PROGRAMS[library], 1e-5)


@pytest.mark.parametrize("library", PROGRAMS)
def test_kernels_serve_without_a_library_after_a_warning(open_gpu, capfd, library):
    gpu = open_gpu(**{library: "/nonexistent/library.so"})
    with calls(**NO_CALLS):
        assert_agrees(gpu, *PROGRAMS[library], 1e-5)
    assert capfd.readouterr().err.count(f"TENON_{library.upper()}") == 1

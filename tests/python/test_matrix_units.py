"""Products, convolutions and attention on a GPU's matrix units, with no library.

Small integers make the sums exact in any order, so those results equal XLA:CPU's.
"""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from xla_oracle import xla_device

TYPES = {"f16": jnp.float16, "bf16": jnp.bfloat16, "tf32": jnp.float32, "i8": jnp.int8}


@pytest.fixture(scope="module")
def gpu(open_gpu):
    return open_gpu(cublaslt="off", cudnn="off")


def whole(*shape, dtype=jnp.bfloat16, high=4):
    return np.random.default_rng(shape).integers(-high, high, shape).astype(dtype)


def compiled(device, function, *args):
    sharding = jax.sharding.make_single_device_sharding(device)
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding) for x in args]
    return jax.jit(function).lower(*shapes).compile()


def results(device, function, *args):
    leaves = jax.tree.leaves(jax.jit(function)(*jax.device_put(args, device)))
    return [np.asarray(leaf, np.float64) for leaf in leaves]


@pytest.fixture
def kernels(open_gpu, tmp_path):
    """Gives the text of the kernels that a function compiles to."""

    def text(function, *args):
        compiled(
            open_gpu(cublaslt="off", cudnn="off", dump=str(tmp_path)), function, *args
        )
        return "".join(path.read_text() for path in tmp_path.rglob("kernels.txt"))

    return text


def assert_exact(gpu, kernels, function, *args):
    assert "matrix_multiply" in kernels(function, *args)
    expected = results(xla_device(), function, *args)
    for actual, wanted in zip(results(gpu, function, *args), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


def total_type(dtype):
    return jnp.int32 if dtype == jnp.int8 else jnp.float32


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("layout", ["mk,kn", "mk,nk", "km,kn", "km,nk"])
@pytest.mark.parametrize(
    "sizes", [(144, 160, 208), (67, 131, 45)], ids=["aligned", "ragged"]
)
def test_product(gpu, kernels, name, layout, sizes):
    size = dict(zip("mkn", sizes, strict=True))
    args = [
        whole(*(size[axis] for axis in axes), dtype=TYPES[name])
        for axes in layout.split(",")
    ]
    total = total_type(TYPES[name])
    assert_exact(
        gpu,
        kernels,
        lambda a, b: jnp.einsum(layout + "->mn", a, b, preferred_element_type=total),
        *args,
    )


def matmul(a, b):
    return jnp.matmul(a, b, preferred_element_type=jnp.float32)


PRODUCTS = {
    "large blocks": (matmul, whole(512, 96), whole(96, 512)),
    "batch": (matmul, whole(5, 40, 72), whole(5, 72, 24)),
    "few rows": (matmul, whole(8, 256), whole(256, 200)),
    "shallow": (matmul, whole(200, 8), whole(8, 136)),
    "deep, in parts": (matmul, whole(24, 5000), whole(5000, 40)),
    "narrow factors at the highest precision": (
        lambda a, b: jnp.matmul(a, b, precision="highest", preferred_element_type="f4"),
        *(whole(24, 5000), whole(5000, 40)),
    ),
    "scores of two dots that differ only in type": (
        lambda q, k, v: matmul((matmul(q, k.T) + (q @ k.T).T).astype(v.dtype), v),
        *(whole(522, 16, high=2), whole(522, 16, high=3), whole(522, 8)),
    ),
    "epilogue of two results": (
        lambda a, b, c: (y := jax.nn.relu(a @ b + c), y > 3),
        *(whole(72, 32), whole(32, 88), whole(88)),
    ),
    "prologue": (
        lambda a, b: matmul(abs(a[1:]), b[::-1]),
        whole(73, 48),
        whole(48, 64),
    ),
    "gathered rows": (
        lambda table, ids, b: matmul(table[ids], b),
        *(whole(30, 64), whole(50, dtype=np.int32, high=30), whole(64, 48)),
    ),
    "8-bit floats": (
        matmul,
        whole(64, 48, dtype=jnp.float8_e4m3fn),
        whole(48, 64, dtype=jnp.float8_e4m3fn),
    ),
    "sums that wrap": (
        jnp.matmul,
        *(
            whole(64, 48, dtype=np.int8, high=128),
            whole(48, 64, dtype=np.int8, high=128),
        ),
    ),
    "in a loop": (
        lambda x, w: lax.fori_loop(0, 3, lambda _, x: (x @ w) % 3, x),
        *(whole(64, 48), whole(48, 48, high=2)),
    ),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_other_products(gpu, kernels, name):
    assert_exact(gpu, kernels, *PRODUCTS[name])


@pytest.mark.parametrize("dtype", [jnp.int8, jnp.int4])
def test_quantised_weights_are_decoded_on_their_way(gpu, kernels, dtype):
    def layer(x, weights, scales):
        return matmul(x, weights.astype(x.dtype) * scales)

    assert_exact(
        gpu, kernels, layer, whole(40, 96), whole(96, 128, dtype=dtype), whole(128)
    )
    large = whole(4096, 1024), whole(1024, 2048, dtype=dtype), whole(2048)
    assert compiled(gpu, layer, *large).memory_analysis().temp_size_in_bytes == 0


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_the_highest_precision_keeps_f32_off_the_units(kernels, dtype):
    def product(*args):
        return jnp.matmul(*(x.astype(np.float32) for x in args), precision="highest")

    text = kernels(product, whole(128, 128, dtype=dtype), whole(128, 128, dtype=dtype))
    assert "fma" in text
    assert "matrix_multiply" not in text


@pytest.mark.parametrize("algorithm", ["BF16_BF16_F32", "F16_F16_F32"])
def test_an_algorithm_rounds_the_factors_on_every_device(gpu, kernels, algorithm):
    def product(a, b):
        return jnp.matmul(a, b, precision=algorithm)

    args = whole(64, 32, dtype=np.float32), whole(32, 64, dtype=np.float32)
    nudged = [x * np.float32(1 + 2**-14) for x in args]
    assert "matrix_multiply" in kernels(product, *nudged)
    for device in gpu, jax.devices()[0]:
        np.testing.assert_array_equal(
            results(device, product, *nudged)[0], np.matmul(*args)
        )


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(
    ("layout", "strides", "groups"),
    [("NHWC", (1, 1), 1), ("NHWC", (2, 1), 2), ("NCHW", (2, 2), 1)],
)
def test_convolution_and_its_gradients(gpu, kernels, name, layout, strides, groups):
    dtype = TYPES[name]

    def convolve(x, w):
        return lax.conv_general_dilated(
            *(x, w, strides, "SAME"),
            dimension_numbers=(layout, "HWIO", layout),
            feature_group_count=groups,
            preferred_element_type=jnp.int32 if dtype == jnp.int8 else None,
        )

    def with_gradients(x, w):
        y, pull_back = jax.vjp(convolve, x, w)
        return y, pull_back(y % 2)

    sizes = {"N": 3, "H": 9, "W": 10, "C": 32}
    x = whole(*(sizes[axis] for axis in layout), dtype=dtype, high=2)
    w = whole(3, 3, 32 // groups, 48, dtype=dtype, high=2)
    assert_exact(gpu, kernels, convolve if dtype == jnp.int8 else with_gradients, x, w)


def attention(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=q.shape[1] == k.shape[1])


def biased_attention(q, k, v):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k).astype(jnp.float32) / 8
    bias = jnp.sin(jnp.arange(k.shape[1], dtype=jnp.float32))
    weights = jax.nn.softmax(30 * jnp.tanh(scores / 30) + bias)
    return jnp.einsum("bhqk,bkhd->bqhd", weights.astype(v.dtype), v)


def with_gradients(function):
    def both(*args):
        y, pull_back = jax.vjp(function, *args)
        return y, pull_back(y)

    return both


def heads(queries, keys, count, key_count, depth, dtype):
    rng = np.random.default_rng(0)
    shapes = [(1, queries, count, depth)] + 2 * [(1, keys, key_count, depth)]
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize(
    ("function", "sizes", "dtype", "tolerance"),
    [
        (attention, (384, 384, 2, 2, 64), jnp.bfloat16, 2e-2),
        (attention, (260, 260, 4, 2, 32), jnp.float16, 3e-3),
        (attention, (384, 384, 2, 1, 64), jnp.float32, 3e-3),
        (biased_attention, (333, 411, 2, 2, 40), jnp.bfloat16, 2e-2),
    ],
    ids=["causal", "grouped", "tf32", "ragged"],
)
def test_attention_and_its_gradients(gpu, function, sizes, dtype, tolerance):
    assert_attends(gpu, function, sizes, dtype, tolerance)


def assert_attends(gpu, function, sizes, dtype, tolerance):
    args = heads(*sizes, dtype)
    both = with_gradients(function)
    queries, keys, count, *_ = sizes
    scores = queries * keys * count * np.dtype(dtype).itemsize
    assert compiled(gpu, both, *args).memory_analysis().temp_size_in_bytes < scores
    exact = results(xla_device(), both, *(x.astype(np.float32) for x in args))
    for actual, wanted in zip(results(gpu, both, *args), exact, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=tolerance * abs(wanted).max())


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16, jnp.float32])
@pytest.mark.parametrize("depth", [64, 128])
def test_long_attention_stores_no_scores(gpu, dtype, depth):
    args = heads(8192, 8192, 2, 2, depth, dtype)
    scores = 2 * 8192 * 8192 * np.dtype(dtype).itemsize
    for function in attention, with_gradients(attention):
        assert (
            compiled(gpu, function, *args).memory_analysis().temp_size_in_bytes
            < scores / 4
        )


@pytest.fixture(scope="module", params=["32,8,16", "8,8,8", "16,16,16"])
def other_vendor(request, open_gpu):
    if "OTHER_UNITS_PLUGIN" not in os.environ:
        pytest.skip("only ctest names the plugin with other units")
    return open_gpu(plugin=os.environ["OTHER_UNITS_PLUGIN"], shape=request.param)


@pytest.mark.parametrize(
    "name", ["large blocks", "batch", "few rows", "sums that wrap"]
)
def test_products_on_units_of_other_shapes(other_vendor, name):
    function, *args = PRODUCTS[name]
    expected = results(xla_device(), function, *args)
    np.testing.assert_array_equal(results(other_vendor, function, *args), expected)


def test_attention_on_units_of_other_shapes(other_vendor):
    assert_attends(
        other_vendor, biased_attention, (333, 411, 2, 2, 24), jnp.bfloat16, 2e-2
    )

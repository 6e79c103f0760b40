"""The kernels that factorise and solve on a CPU, and its products of few rows."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

real_types = pytest.mark.parametrize("dtype", ["f4", "f8"])


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64(True):
        yield


def run(function, *arrays):
    return jax.tree.map(np.asarray, jax.jit(function)(*arrays))


def random(shape, dtype):
    real, imaginary = np.random.default_rng(shape).normal(size=(2, *shape))
    is_complex = np.dtype(dtype).kind == "c"
    return (real + 1j * imaginary if is_complex else real).astype(dtype)


def assert_close(actual, expected, steps):
    bound = 10 * steps * np.finfo(actual.dtype).eps * np.abs(expected).max()
    assert_allclose(actual, expected, rtol=0, atol=bound, equal_nan=False)


STACKS = [(1, 3, 3), (3, 4, 4), (21, 2, 2), (19, 5, 9), (9, 30, 4), (11, 17, 17)]
LONE = [(1, 13, 13), (1, 16, 16), (2, 37, 37), (1, 130, 130)]


@real_types
@pytest.mark.parametrize("shape", STACKS + LONE, ids=str)
def test_lu_pivots_as_lapack_does(dtype, shape):
    a = random(shape, dtype)
    factors, pivots, permutation = run(lax.linalg.lu, a)
    steps = min(shape[1:])
    assert_array_equal(pivots, [scipy.linalg.lu_factor(each)[1] for each in a])
    lower = np.tril(factors, -1)[..., :steps] + np.eye(shape[1], steps, dtype=dtype)
    permuted = np.take_along_axis(a, permutation[..., None], 1)
    assert_close(lower @ np.triu(factors)[:, :steps], permuted, steps)


@pytest.mark.parametrize(("batch", "size"), [(9, 3), (9, 7), (1, 40)])
def test_lu_passes_over_a_column_of_zeros(batch, size):
    a = random((batch, size, size), "f8")
    a[0, :, 1] = 0
    factors, pivots, _ = run(lax.linalg.lu, a)
    expected = scipy.linalg.lapack.dgetrf(a[0])
    assert_close(factors[0], expected[0], size)
    assert_array_equal(pivots[0], expected[1])


@real_types
@pytest.mark.parametrize("shape", STACKS, ids=str)
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_qr_has_lapacks_signs(dtype, shape, mode):
    a = random(shape, dtype)
    a[0, 1:, 0] = 0
    actual = run(functools.partial(jnp.linalg.qr, mode=mode), a)
    for part, expected in zip(actual, np.linalg.qr(a, mode=mode), strict=True):
        assert_close(part, expected, shape[1])


def test_qr_at_any_scale():
    a = random((5, 3), "f4")
    scales = np.float32([2.0**-120, 2.0**-70, 1, 2.0**120, 0])[:, None, None]
    q, r = run(jnp.linalg.qr, a * scales)
    expected = np.linalg.qr(a)
    assert_close(q[:4], np.stack([expected.Q] * 4), 5)
    assert_close(r[:4] / scales[:4], np.stack([expected.R] * 4), 5)
    assert_array_equal(q[4], np.eye(5, 3))
    assert not r[4].any()


@real_types
@pytest.mark.parametrize("shape", [(3, 4, 4), (11, 17, 17), *LONE], ids=str)
def test_cholesky_reads_one_triangle_and_fails_alone(dtype, shape):
    size = shape[-1]
    a = random(shape, dtype)
    a = a @ a.mT + size * np.eye(size, dtype=dtype)
    factor = functools.partial(lax.linalg.cholesky, symmetrize_input=False)
    spoiled = np.where(np.tri(size, dtype=bool), a, np.nan)
    assert_close(run(factor, spoiled), np.linalg.cholesky(a), size)
    spoiled[0, 2, 2] = -1
    actual = run(factor, spoiled)
    assert np.isnan(actual[0][np.tril_indices(size)]).all()
    assert np.isfinite(actual[1:]).all()


@pytest.mark.parametrize(
    ("dtype", "batch", "size", "sides"),
    [("f4", 19, 4, 1), ("f8", 9, 11, 3), ("f4", 2, 23, 37), ("f8", 1, 70, 1)],
)
def test_every_form_of_triangular_solve(dtype, batch, size, sides):
    a = random((batch, size, size), dtype) / size + 2 * np.eye(size, dtype=dtype)
    b = random((batch, size, sides), dtype)
    for left, lower, transpose, unit in itertools.product([True, False], repeat=4):
        read = np.tri(size, k=-unit, dtype=bool)
        read = read if lower else read.T
        solve = functools.partial(
            lax.linalg.triangular_solve,
            left_side=left,
            lower=lower,
            transpose_a=transpose,
            unit_diagonal=unit,
        )
        x = run(solve, np.where(read, a, np.nan), b if left else b.mT)
        matrix = np.where(read, a, 0) + unit * np.eye(size, dtype=dtype)
        matrix = matrix.mT if transpose else matrix
        assert_close(matrix @ x if left else (x @ matrix).mT, b, size)


@pytest.mark.parametrize("shape", [(9, 5, 5), (20, 20)], ids=str)
def test_the_identity_is_its_own_inverse_to_the_bit(shape):
    identity = np.broadcast_to(np.eye(shape[-1], dtype="f4"), shape).copy()
    assert run(jnp.linalg.inv, identity).tobytes() == identity.tobytes()


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_values_whose_vectors_are_unused(dtype):
    a = random((3, 9, 9), dtype)
    assert_close(run(lambda x: jnp.linalg.svd(x)[1], a), np.linalg.svdvals(a), 9)
    a = a + a.conj().mT
    assert_close(run(jnp.linalg.eigvalsh, a), np.linalg.eigvalsh(a), 9)


@pytest.mark.parametrize("spec", ["mk,kn->mn", "km,nk->mn", "nk,km->nm", "kn,mk->nm"])
@pytest.mark.parametrize("rows", [2, 5])
def test_products_of_few_rows(spec, rows):
    sizes = {"m": rows, "k": 203, "n": 331}
    a, b = (random([sizes[c] for c in term], "f4") for term in spec[:5].split(","))
    actual = run(lambda a, b: jnp.maximum(jnp.einsum(spec, a, b), 0), a, b)
    assert_close(actual, np.maximum(np.einsum(spec, a, b, dtype="f8"), 0), 1)


@pytest.mark.parametrize("depth", [20_000, 20_011])
def test_deep_product_with_a_small_result(depth):
    a, b = random((3, depth), "f4"), random((depth, 10), "f4")
    assert_close(run(jnp.matmul, a, b), np.matmul(a, b, dtype="f8"), 3)


@pytest.mark.parametrize(
    ("channels", "features", "groups"), [(1, 20, 1), (6, 3, 1), (6, 6, 6), (8, 4, 2)]
)
def test_convolution_along_its_pixels(channels, features, groups):
    x, kernel = (
        random((2, channels, 7, 21), "f4"),
        random((features, channels // groups, 3, 3), "f4"),
    )
    convolve = functools.partial(
        lax.conv_general_dilated,
        window_strides=(1, 1),
        padding="SAME",
        feature_group_count=groups,
    )
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3)
    )
    expected = np.einsum(
        "ngcyxij,gfcij->ngfyx",
        windows.reshape(2, groups, -1, 7, 21, 3, 3),
        kernel.reshape(groups, features // groups, -1, 3, 3),
        dtype="f8",
    )
    assert_close(run(convolve, x, kernel), expected.reshape(2, features, 7, 21), 1)


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize(
    ("taps", "phases", "padding"),
    [
        ((4, 4), (2, 2), ((2, 2), (1, 3))),
        ((3, 7), (2, 5), ((0, 1), (-2, 9))),
        ((2, 8), (5, 8), ((4, 4), (7, 7))),
    ],
)
def test_transposed_convolution_skips_its_zeros(groups, taps, phases, padding):
    x, kernel = random((2, 8, 13, 12), "f8"), random((6 * 16, 8 // groups, *taps), "f8")
    x[0, 0, 6, 6] = np.inf
    dilated = np.zeros((2, 8, 12 * phases[0] + 1, 11 * phases[1] + 1))
    dilated[..., :: phases[0], :: phases[1]] = x
    convolve = functools.partial(
        lax.conv_general_dilated,
        window_strides=(1, 1),
        padding=padding,
        feature_group_count=groups,
    )
    actual = run(functools.partial(convolve, lhs_dilation=phases), x, kernel)
    assert_allclose(actual, run(convolve, dilated, kernel), atol=1e-12, equal_nan=False)


@real_types
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (70, 3, 3), (11, 14, 14), (9, 40, 40)], ids=str
)
@pytest.mark.parametrize("lower", [True, False])
def test_eigenvalues_alone(dtype, shape, lower):
    a = random(shape, dtype)
    triangle = np.tri(shape[-1], dtype=bool)
    spoiled = np.where(triangle if lower else triangle.T, a, np.nan)
    eigh = functools.partial(lax.linalg.eigh, lower=lower, symmetrize_input=False)
    expected = np.linalg.eigvalsh(a.astype("f8"), "L" if lower else "U")
    assert_close(run(lambda x: eigh(x)[1], spoiled), expected, min(shape[-1], 3))


@real_types
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (70, 3, 3), (9, 4, 30), (11, 20, 14)], ids=str
)
def test_singular_values_alone(dtype, shape):
    a = random(shape, dtype)
    assert_close(run(jnp.linalg.svdvals, a), np.linalg.svdvals(a.astype("f8")), 1)


@real_types
@pytest.mark.parametrize("name", ["eigvalsh", "svdvals"])
def test_values_of_awkward_matrices_do_not_depend_on_their_neighbours(dtype, name):
    info = np.finfo(dtype)
    full = random((8, 8), "f8")
    full += full.T
    grades = float(info.tiny) ** np.linspace(0, 0.4, 8)
    chain = np.eye(8, k=1) + np.eye(8, k=-1)
    matrices = [
        *(full * scale for scale in (0, 1, info.max / 100, info.tiny * 100)),
        *(np.eye(8), np.ones((8, 8)), np.outer(full[0], full[0]), chain),
        *(full * np.outer(each, each) for each in (grades, grades[::-1])),
        np.diag(abs(np.arange(8) - 3.5)) + chain,
        scipy.linalg.block_diag(full[:3, :3], 0, full[:4, :4]),
        np.diag(grades[::-1] ** 2),
    ]
    a = np.array([*matrices, full + np.inf, full * np.nan], dtype)
    values = run(getattr(jnp.linalg, name), a)
    for actual, matrix in zip(values, a[:-2], strict=False):
        assert_close(actual, getattr(np.linalg, name)(matrix.astype("f8")), 1)
    assert_array_equal(np.sort(values[-3]), np.diag(a[-3]))
    assert np.isnan(values[-2:]).all()
    assert_array_equal(run(getattr(jnp.linalg, name), a[::-1])[::-1], values)


@pytest.mark.parametrize(
    ("spec", "sizes"),
    [
        ("bmk,bkn->bmn", {"b": 3, "m": 5, "k": 13, "n": 11}),
        ("km,nk->mn", {"m": 20, "k": 9, "n": 30}),
        ("mk,k->m", {"m": 40, "k": 37}),
        ("kmb,bnk->bmn", {"b": 2, "m": 2, "k": 21, "n": 19}),
        ("imjb,jnib->bmn", {"b": 3, "m": 4, "n": 5, "i": 2, "j": 3}),
    ],
)
@pytest.mark.parametrize("lie_apart", [False, True])
def test_complex_products(spec, sizes, lie_apart):
    terms = spec.split("->")[0].split(",")
    a, b = (random([sizes[c] for c in term], "c16") for term in terms)
    turn = 1j if lie_apart else 1
    actual = run(
        lambda *xs: jnp.einsum(spec, *(x * turn if lie_apart else x for x in xs)), a, b
    )
    assert_close(actual, np.einsum(spec, a * turn, b * turn), 1)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2"])
@pytest.mark.parametrize(
    ("spec", "depth"), [("mk,kn->mn", 431), ("km,nk->mn", 47), ("mk,nk->mn", 64)]
)
def test_products_of_narrow_integers_are_exact_or_wrap(dtype, spec, depth):
    sizes, info = {"m": 19, "k": depth, "n": 37}, np.iinfo(dtype)
    rng = np.random.default_rng(0)
    a, b = (
        rng.integers(info.min, info.max + 1, [sizes[c] for c in term], dtype)
        for term in spec[:5].split(",")
    )
    a[:2, :2] = b[:2, :2] = info.min
    actual = run(functools.partial(jnp.einsum, spec, preferred_element_type="i4"), a, b)
    assert_array_equal(actual, np.einsum(spec, a, b, dtype="i8").astype("i4"))


@pytest.mark.parametrize("shape", [(5, 5), (14, 14), (5, 4, 4)], ids=str)
def test_factorisations_in_a_loop_that_is_one_kernel(shape):
    def step(xp, a):
        gram = a @ a.mT + xp.eye(shape[-1])
        scale = xp.linalg.eigvalsh(gram)[..., -1:, None]
        return xp.linalg.solve(gram, xp.linalg.cholesky(gram) + a) + a / scale

    a = random(shape, "f8")
    actual = run(lambda a: lax.fori_loop(0, 3, lambda _, a: step(jnp, a), a), a)
    assert_close(actual, step(np, step(np, step(np, a))), 10 * shape[-1])

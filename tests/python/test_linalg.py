"""Factorisations, both by LAPACK and by the expansions that every plugin gets."""

import functools

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import mpmath
import numpy as np
import pytest
import scipy.linalg
import tenon
from jax._src.lax.linalg import geqp3
from jax._src.lib import xla_client

CLIENTS = {
    "system-lapack": {},
    "no-lapack": {"lapack": "/nonexistent/liblapack.so"},
    "sample": {"plugin": "sample"},
}

every_type = pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
every_provider = pytest.mark.parametrize("provider", ["default", "no-lapack", "sample"])
every_lapack = pytest.mark.parametrize("provider", ["default", "system-lapack"])
rectangles = pytest.mark.parametrize("shape", [(2, 7, 4), (3, 6), (1, 1)], ids=str)
squares = pytest.mark.parametrize("shape", [(2, 7, 7), (2, 2), (1, 1)], ids=str)


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64(True):
        yield


@functools.cache
def device_of(provider):
    default = jax.devices()[0]
    if provider == "default":
        return default
    return xla_client.make_c_api_client("tenon", CLIENTS[provider]).devices()[0]


def run(provider, function, *arrays):
    placed = [jax.device_put(array, device_of(provider)) for array in arrays]
    return jax.tree.map(np.asarray, jax.jit(function)(*placed))


def random(shape, dtype):
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(
        dtype
    )


def adjoint(a):
    return np.conj(np.swapaxes(a, -1, -2))


def assert_close(actual, expected):
    """To the rounding error of a stable algorithm on matrices of this size."""
    bound = 10 * actual.shape[-1] * np.finfo(actual.dtype).eps * np.abs(expected).max()
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, equal_nan=False)


def assert_orthonormal(q):
    product = adjoint(q) @ q
    assert_close(product, np.broadcast_to(np.eye(q.shape[-1]), product.shape))


def check_eigh(provider, a):
    w, v = run(provider, jnp.linalg.eigh, a)
    assert_close(w, np.linalg.eigvalsh(a))
    assert_close(v * w[..., None, :] @ adjoint(v), a)
    assert_orthonormal(v)


def check_svd(provider, a, full=True):
    u, s, vh = run(provider, lambda x: jnp.linalg.svd(x, full_matrices=full), a)
    expected = np.linalg.svd(a, full_matrices=full)
    assert (u.shape, vh.shape) == (expected.U.shape, expected.Vh.shape)
    assert_close(s, expected.S)
    k = s.shape[-1]
    assert_close(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a)
    assert_orthonormal(u)
    assert_orthonormal(adjoint(vh))


@every_provider
@every_type
@rectangles
def test_qr_has_lapacks_signs(provider, dtype, shape):
    a = random(shape, dtype)
    actual = run(provider, lambda x: jnp.linalg.qr(x, mode="complete"), a)
    for part, expected in zip(actual, np.linalg.qr(a, mode="complete"), strict=True):
        assert_close(part, expected)


@every_provider
@every_type
@rectangles
def test_lu(provider, dtype, shape):
    a = random(shape, dtype)
    # JAX 0.10 takes one matrix at a time.
    actual = run(provider, jax.vmap(jsl.lu) if a.ndim > 2 else jsl.lu, a)
    for part, expected in zip(actual, scipy.linalg.lu(a), strict=True):
        assert_close(part, expected)


@every_provider
@every_type
@squares
def test_eigh(provider, dtype, shape):
    a = random(shape, dtype)
    check_eigh(provider, a + adjoint(a))


@every_provider
@every_type
@rectangles
def test_svd(provider, dtype, shape):
    check_svd(provider, random(shape, dtype), full=dtype in ("f4", "c16"))


@every_provider
def test_awkward_matrices(provider):
    a = random((6, 6), "f4")
    a = a + a.T
    stack = np.stack([0 * a, np.eye(6), np.ones((6, 6)), a * 1e30, a * 1e-30])
    for matrix in stack.astype("f4"):
        check_eigh(provider, matrix)
        check_svd(provider, matrix)
    check_svd(provider, np.pad(a[:2], ((0, 4), (0, 0))))


@pytest.mark.parametrize("provider", ["default", "no-lapack"])
def test_large_matrices_and_batches(provider):
    for a in random((150, 150), "f4"), random((300, 5, 5), "f4"):
        check_eigh(provider, a + adjoint(a))
        check_svd(provider, a)


@every_provider
@pytest.mark.parametrize("lower", [True, False])
def test_eigh_reads_one_triangle(provider, lower):
    a = np.array([[2, np.nan], [1, 2]])
    eigh = functools.partial(jax.lax.linalg.eigh, lower=lower, symmetrize_input=False)
    assert_close(run(provider, eigh, a if lower else a.T)[1], np.array([1.0, 3.0]))


@every_lapack
@every_type
def test_eig(provider, dtype):
    a = random((2, 6, 6), dtype)
    w, left, right = run(provider, jax.lax.linalg.eig, a)
    assert_close(right * w[:, None, :], a @ right)
    assert_close(w[:, :, None] * adjoint(left), adjoint(left) @ a)
    assert_close(np.linalg.norm(right, axis=1), np.ones((2, 6)))
    alone = run(provider, jnp.linalg.eigvals, a)
    assert_close(np.sort(alone), np.sort(np.linalg.eigvals(a)))


@every_lapack
@every_type
def test_schur(provider, dtype):
    a = random((6, 6), dtype)
    t, z = run(provider, jsl.schur, a)
    assert_close(z @ t @ adjoint(z), a)
    assert not np.tril(t, -2).any()


@every_provider
@every_type
@rectangles
def test_pivoted_qr(provider, dtype, shape):
    a = random(shape, dtype)
    actual = run(provider, lambda x: jsl.qr(x, pivoting=True), a)
    q, r, order = scipy.linalg.qr(a, pivoting=True)
    np.testing.assert_array_equal(actual[2], order)
    assert_close(actual[0], q)
    assert_close(actual[1], r)


@every_provider
def test_pivoted_qr_takes_fixed_columns_first_at_any_scale(provider):
    a = random((5, 5), "f4") * np.float32([1, 0.1, 3, 0.01, 9])
    stack = np.stack([a, a * 1e30, a * 1e-30])
    fixed = np.tile(np.int32([0, 1, 0, 1, 0]), (3, 1))
    _, order, _ = run(provider, geqp3, stack, fixed)
    assert order.tolist() == [[2, 4, 5, 3, 1]] * 3


@every_provider
@every_type
@squares
def test_hessenberg(provider, dtype, shape):
    a = random(shape, dtype)
    h, q = run(provider, lambda x: jsl.hessenberg(x, calc_q=True), a)
    assert_close(q @ h @ adjoint(q), a)
    assert_orthonormal(q)
    if shape[-1] > 2:  # SciPy returns smaller matrices as they are.
        # The later columns are ill conditioned, but their signs settle the form.
        expected = scipy.linalg.hessenberg(a)
        assert_close(h[..., 0], expected[..., 0])
        signs = [np.sign(np.diagonal(x, -1, -2, -1).real) for x in (h, expected)]
        np.testing.assert_array_equal(*signs)


@every_provider
@every_type
@pytest.mark.parametrize("lower", [True, False])
def test_tridiagonal_reads_one_triangle_and_stores_as_lapack(provider, dtype, lower):
    a = random((2, 6, 6), dtype)
    reduce = functools.partial(jax.lax.linalg.tridiagonal, lower=lower)
    actual = run(provider, reduce, a)
    name = "hetrd" if np.iscomplexobj(a) else "sytrd"
    routine = scipy.linalg.get_lapack_funcs(name, dtype=a.dtype)
    for i, matrix in enumerate(a):
        for part, expected in zip(actual, routine(matrix, lower)[:4], strict=True):
            assert_close(part[i], expected)
    _, d, e, taus = run(provider, reduce, a[0, :1, :1])
    assert (d.tolist(), e.size, taus.size) == ([a[0, 0, 0].real], 0, 0)


@pytest.mark.parametrize("provider", ["default", "system-lapack", "no-lapack"])
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_large_cholesky_and_triangular_solves(provider, dtype):
    a, b = random((2, 70, 70), dtype), random((2, 70, 3), dtype)
    a = a @ adjoint(a) + 70 * np.eye(70, dtype=dtype)
    factor = run(provider, jnp.linalg.cholesky, a)
    assert_close(factor, np.linalg.cholesky(a))
    assert np.isnan(run(provider, jnp.linalg.cholesky, -a)[:, -1]).all()
    solve = functools.partial(jax.lax.linalg.triangular_solve, lower=True)
    x = run(provider, functools.partial(solve, left_side=True), factor, b)
    assert_close(factor @ x, b)
    adjoined = functools.partial(solve, transpose_a=True, conjugate_a=True)
    assert_close(run(provider, adjoined, factor, adjoint(b)), adjoint(x))


HAS_EXPANSION = [jnp.linalg.eigh, jnp.linalg.svd, lambda x: jsl.qr(x, pivoting=True)[0]]
NEEDS_LAPACK = [jnp.linalg.eig, jsl.schur]


@pytest.mark.parametrize("provider", ["default", *CLIENTS])
def test_input_that_is_not_finite_spoils_its_own_matrix_alone(provider):
    a = random((3, 4, 4), "f4")
    a[0, 2, 1], a[1, 2, 1] = np.nan, np.inf
    has_lapack = provider in ("default", "system-lapack")
    for function in HAS_EXPANSION + (NEEDS_LAPACK if has_lapack else []):
        for part in jax.tree.leaves(run(provider, function, a)):
            assert np.isnan(part[:2]).all() and np.isfinite(part[2]).all()
    for function in jnp.linalg.inv, lambda x: jnp.linalg.qr(x).R, jnp.linalg.det:
        result = run(provider, function, a)
        assert np.isnan(result[0]).any() and np.isfinite(result[2]).all()


def test_empty_matrices():
    u, s, vh = jnp.linalg.svd(jnp.zeros((3, 0)))
    np.testing.assert_array_equal(u, np.eye(3))
    assert (s.shape, vh.shape) == ((0,), (0, 0))
    np.testing.assert_array_equal(jax.lax.linalg.lu(jnp.zeros((3, 0)))[2], [0, 1, 2])
    assert jnp.linalg.eigvals(jnp.zeros((0, 2, 2))).shape == (0, 2)


def test_narrow_floats_are_factored_in_f32():
    program = """HloModule m e { a = f16[2,2] parameter(0)
        r = (f16[2,2], s32[2], s32[2]) custom-call(a),
            custom_call_target="LuDecomposition" }"""
    lu = np.asarray(tenon.compile(program)(np.array([[1, 2], [4, 4]], "f2"))[0])
    assert (lu.dtype, lu.tolist()) == (np.float16, [[4, 4], [0.25, 1]])


def test_subsets():
    a = jnp.diag(jnp.array([3.0, 1, 2]))
    assert jax.lax.linalg.eigh(a, subset_by_index=(1, 3))[1].tolist() == [2, 3]
    _, s, vh = jnp.linalg.svd(a, full_matrices=False, subset_by_index=(0, 1))
    assert (s.tolist(), abs(vh).tolist()) == ([3], [[1, 0, 0]])


def test_factorisation_in_a_loop():
    def solve_thrice(a, x):
        return jax.lax.fori_loop(0, 3, lambda i, y: jnp.linalg.solve(a * (i + 1), y), x)

    a = np.array([[2.0, 1], [1, 3]])
    expected = np.linalg.matrix_power(a, -3) @ np.ones(2) / 6
    assert_close(run("default", solve_thrice, a, np.ones(2)), expected)


@pytest.mark.parametrize(
    ("provider", "reason"),
    [("no-lapack", "needs LAPACK.*/nonexistent"), ("sample", "plugin sample has none")],
)
def test_refusal_says_why(provider, reason):
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"tenon.eig.*{reason}"):
        run(provider, jnp.linalg.eig, np.eye(2))


def test_approximate_top_k_is_exact():
    x = random((50, 3), "f4")
    order = np.argsort(x, axis=0)
    values, positions = jax.lax.approx_min_k(x, 4, reduction_dimension=0)
    np.testing.assert_array_equal(positions, order[:4])
    np.testing.assert_array_equal(values, np.sort(x, axis=0)[:4])
    np.testing.assert_array_equal(jax.lax.approx_max_k(x.T, 4)[1], order[::-1][:4].T)


def dense(below, diagonal, above):
    size = diagonal.shape[-1]
    parts = zip((below, diagonal, above), (-1, 0, 1), strict=True)
    return sum(part[..., None] * np.eye(size, k=offset) for part, offset in parts)


@pytest.mark.parametrize("provider", ["default", "sample"])
@every_type
def test_tridiagonal_solve_exchanges_rows(provider, dtype):
    below, diagonal, above = random((3, 2, 3, 12), dtype)
    diagonal[0] = 0
    diagonal[1, :, 0] = 1e-12
    sides = random((2, 3, 12, 2), dtype)
    matrices = dense(below, diagonal, above)
    below[..., 0] = above[..., -1] = np.nan  # They lie outside the matrix.
    x = run(provider, jax.lax.linalg.tridiagonal_solve, below, diagonal, above, sides)
    bound = 12 * np.finfo(dtype).eps * (abs(matrices) @ abs(x)).max(-2, keepdims=True)
    assert x.dtype == dtype and (abs(matrices @ x - sides) <= bound).all()


def test_tridiagonal_solve_of_edge_cases():
    solve = jax.jit(jax.lax.linalg.tridiagonal_solve)
    ones = np.ones((2, 2))
    x = np.asarray(solve(ones, np.array([[1.0, 1], [0, 0]]), ones, ones[..., None]))
    assert np.isnan(x[0]).all() and x[1].tolist() == [[1], [1]]
    assert solve(*np.array([[0.0], [4], [0]]), ones[:1]).tolist() == [[0.25, 0.25]]
    assert solve(*np.ones((3, 0)), np.ones((0, 2))).shape == (0, 2)


def test_tridiagonal_solve_of_a_long_system_and_its_gradient():
    ones = np.ones(200_000)
    sides = np.r_[1, 2 * ones[2:], 1][:, None]

    def total(sides):
        return jax.lax.linalg.tridiagonal_solve(ones, 0 * ones, ones, sides).sum()

    value, gradient = jax.jit(jax.value_and_grad(total))(sides)
    assert value == ones.size
    np.testing.assert_array_equal(gradient[:, 0], np.resize([0, 1, 1, 0], ones.size))


def test_tridiagonal_solve_of_sharded_batches():
    mesh = jax.make_mesh((4,), ("d",), (jax.sharding.AxisType.Explicit,))
    rows = jax.P("d")
    arrays = (*random((3, 8, 5), "f8"), random((8, 5, 2), "f8"))
    solve = jax.lax.linalg.tridiagonal_solve
    with jax.set_mesh(mesh):
        for function in solve, jax.shard_map(solve, in_specs=rows, out_specs=rows):
            x = np.asarray(jax.jit(function)(*jax.device_put(arrays, rows)))
            np.testing.assert_allclose(dense(*arrays[:3]) @ x, arrays[3], atol=1e-10)


def test_inverse_iteration_perturbs_singular_pivots():
    diagonal, beside = np.array([2.0, 2, 2, 2, 2]), -np.ones(4)
    w, v = jsl.eigh_tridiagonal(diagonal, beside, key=jax.random.key(0))
    matrix = dense(np.r_[0, beside], diagonal, np.r_[beside, 0])
    np.testing.assert_allclose(matrix @ v, v * w, atol=1e-12)
    solve = functools.partial(jax.lax.linalg.tridiagonal_solve, perturb_singular=True)
    x = np.asarray(solve(*np.ones((3, 2)), np.array([[1.0], [0]])))
    assert_close(x / x[1], np.array([[-1.0], [1]]))
    assert (
        solve(*np.array([[0, 0], [1, 2**-80], [0, 0]]), np.ones((2, 1)))[1] == 2.0**80
    )


@pytest.mark.parametrize(
    ("dtype", "shape"), [("f4", (2, 5, 7)), ("c16", (2, 90, 70))], ids=str
)
@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize("transpose", [True, False])
def test_multiplying_by_q(dtype, shape, left, transpose):
    a, c = random(shape, dtype), random((2, shape[1], 3), dtype)
    a[0, 1:, 0] = 0  # A reflector that is left out.
    factors, taus = np.linalg.qr(a, mode="raw")
    q = np.linalg.qr(a, mode="complete").Q
    q = adjoint(q) if transpose else q
    multiply = functools.partial(jax.lax.linalg.ormqr, left=left, transpose=transpose)
    product = run("default", multiply, factors.mT, taus, c if left else c.mT)
    assert_close(product, q @ c if left else c.mT @ q)


Svd = jax.lax.linalg.SvdAlgorithm
Eigh = jax.lax.linalg.EighImplementation


@every_type
@pytest.mark.parametrize("name", ["QR", "JACOBI", "DIVIDE_AND_CONQUER"])
@pytest.mark.parametrize(("shape", "full"), [((2, 7, 4), True), ((3, 6), False)])
def test_svd_by_each_algorithm(name, dtype, shape, full):
    if not hasattr(Svd, name):
        pytest.skip("this JAX lacks the algorithm")
    a = random(shape, dtype)
    svd = functools.partial(jax.lax.linalg.svd, algorithm=Svd[name], full_matrices=full)
    u, s, vh = run("default", svd, a)
    assert_close(s, np.linalg.svdvals(a))
    assert_close(u[..., : s.shape[-1]] * s[..., None, :] @ vh, a)
    assert_orthonormal(u)


@every_lapack
def test_svd_by_qr_keeps_small_singular_values(provider):
    a = (random((40, 40), "f8") * np.logspace(0, -12, 40)).astype("f4")
    exact = scipy.linalg.svd(a.astype("f8"), lapack_driver="gesvd")[1]
    svd = functools.partial(jax.lax.linalg.svd, algorithm=Svd.QR, full_matrices=False)
    np.testing.assert_allclose(run(provider, svd, a)[1], exact, rtol=1e-2)
    last = run(provider, functools.partial(svd, subset_by_index=(39, 40)), a)[1]
    np.testing.assert_allclose(last, exact[39:], rtol=1e-2)


jacobi_svd = functools.partial(
    jax.lax.linalg.svd, algorithm=Svd.JACOBI, full_matrices=False
)


@every_type
def test_svd_by_jacobi_keeps_small_singular_values(dtype):
    info = np.finfo(dtype)
    grades = float(info.tiny) ** np.array([0, 0.1, 0.4, 0.42, 0.75, 0.77])
    block = scipy.linalg.block_diag(np.eye(4), np.array([[1, 1], [1, 2]]) * grades[4])
    graded = random((6, 6), dtype) * grades
    a = np.stack([graded, graded[:, ::-1], graded.T, np.diag(grades), block]).astype(
        dtype
    )
    with mpmath.workdps(400):
        exact = [mpmath.svd(mpmath.matrix(x.tolist()), compute_uv=False) for x in a]
    u, s, vh = run("default", jacobi_svd, a)
    want = [[float(value) for value in values] for values in exact]
    np.testing.assert_allclose(s, want, rtol=50 * info.eps)
    assert_orthonormal(u)
    assert_orthonormal(vh)


@every_type
def test_svd_by_jacobi_of_deficient_matrices(dtype):
    full = random((9, 9), dtype)
    few_rows = full * (np.arange(9) < 3)[:, None]
    subnormal = full * np.where(np.arange(9) < 4, 1, np.finfo(dtype).tiny / 64)
    matrices = [0 * full, np.ones((9, 9)), few_rows, few_rows.T, subnormal]
    a = np.stack([*matrices, full[:, :2] @ full[:2]]).astype(dtype)
    u, s, vh = run("default", jacobi_svd, a)
    assert_close(s, np.linalg.svdvals(a))
    assert_close(u * s[..., None, :] @ vh, a)
    assert_orthonormal(u)
    assert_orthonormal(vh)


@pytest.mark.parametrize(("name", "is_library"), [("QR", True), ("JACOBI", False)])
def test_a_named_method_is_the_one_that_runs(name, is_library):
    a = np.array([[2.0, 1], [1, 2]])
    for values_of in (
        lambda x: jax.lax.linalg.eigh(x, implementation=Eigh[name])[1],
        lambda x: jax.lax.linalg.svd(x, algorithm=Svd[name])[1][::-1],
    ):
        values = run("default", values_of, a)
        assert_close(values, np.array([1.0, 3]))
        if is_library:
            with pytest.raises(jax.errors.JaxRuntimeError, match="needs LAPACK"):
                run("no-lapack", values_of, a)
        else:
            np.testing.assert_array_equal(run("no-lapack", values_of, a), values)


def test_methods_that_tenon_lacks_are_refused():
    linalg = jax.lax.linalg
    for function, choice, others in (
        (linalg.svd, {"algorithm": Svd.POLAR}, "JACOBI, QR"),
        (linalg.eigh, {"implementation": Eigh.QDWH}, "JACOBI, QR"),
        (linalg.eig, {"implementation": linalg.EigImplementation.MAGMA}, "LAPACK"),
    ):
        with pytest.raises(NotImplementedError, match=f"does not have.*{others}"):
            function(np.eye(2), **choice)


def compile_for(function, *shape):
    return jax.jit(function).lower(jax.ShapeDtypeStruct(shape, "f4")).compile()


def thin_svd(a):
    return jnp.linalg.svd(a, full_matrices=False)


@pytest.mark.parametrize(
    ("function", "small", "large"),
    [
        (jsl.lu_factor, (999, 999), (50_000, 50_000)),
        (jnp.linalg.cholesky, (999, 999), (70_000, 70_000)),
        (jnp.linalg.eigh, (999, 999), (32_766, 32_766)),
        (jnp.linalg.eigvals, (999, 999), (50_000, 50_000)),
        (jnp.linalg.qr, (999, 300), (10**7, 300)),
        (jnp.linalg.svdvals, (999, 999), (50_000, 50_000)),
        (thin_svd, (999, 300), (10**7, 300)),
    ],
)
def test_huge_matrices_stay_with_lapack(function, small, large):
    counts = [
        compile_for(function, *s).cost_analysis()["kernels"] for s in (small, large)
    ]
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    ("function", "size", "routine"),
    [(jnp.linalg.eigh, 32_767, "ssyevd"), (thin_svd, 24_000, "sgesdd")],
)
def test_a_matrix_that_lapack_cannot_count_is_refused(function, size, routine):
    reason = f"{size} x {size} is too large for LAPACK's {routine}"
    with pytest.raises(jax.errors.JaxRuntimeError, match=reason):
        compile_for(function, size, size)

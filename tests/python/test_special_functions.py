"""The documented error bounds of the special and complex functions, against mpmath."""

import math
from typing import Any

import jax
import mpmath
import numpy as np
import pytest
import tenon
from xla_oracle import xla_device

mpmath.mp.prec = 200
SAMPLES = 1000
TYPES = {
    np.float32: "f32",
    np.float64: "f64",
    np.complex64: "complex<f32>",
    np.complex128: "complex<f64>",
}


def run(op, *arrays):
    kind = f"tensor<{arrays[0].size}x{TYPES[arrays[0].dtype.type]}>"
    names = [f"%x{i}" for i in range(len(arrays))]
    parameters = ", ".join(f"{name}: {kind}" for name in names)
    text = f"""func.func @main({parameters}) -> {kind} {{
      %y = "{op}"({", ".join(names)}) : ({", ".join([kind] * len(names))}) -> {kind}
      return %y : {kind}
    }}"""
    return tenon.compile(text)(*arrays)[0]


def sweep(low, high, dtype):
    """Evenly spread over the interval, over its small part, and in magnitude."""
    rng = np.random.default_rng(0)
    tiny = float(np.finfo(dtype).smallest_subnormal)
    sizes = np.exp(rng.uniform(np.log(tiny), np.log(max(-low, high)), SAMPLES))
    x = np.concatenate(
        [
            rng.uniform(low, high, SAMPLES),
            rng.uniform(max(low, -12), min(high, 12), SAMPLES),
            sizes * rng.choice([-1, 1], SAMPLES),
        ]
    ).astype(dtype)
    return x[(x > low) & (x < high)]


def worst_ulps(got, exact, floor=0.0):
    """`floor` is the magnitude below which the error is measured absolutely."""
    with np.errstate(over="ignore"):
        want = np.array([float(value) for value in exact]).astype(got.dtype)
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    errors = np.array([abs(float(g) - e) for g, e in zip(got, exact, strict=True)])
    units = np.spacing(np.maximum(np.abs(want[finite]), got.dtype.type(floor)))
    return np.max(
        [float(e / float(u)) for e, u in zip(errors[finite], units, strict=True)]
    )


def scaled_bessel(x):
    return mpmath.besseli(1, x) * mpmath.exp(-abs(x))


def log_gamma(x):
    return mpmath.loggamma(x).real


# op, exact function, interval, bound for f64, floor
REAL = [
    ("chlo.acos", mpmath.acos, (-1, 1), 3, 0),
    ("chlo.acosh", mpmath.acosh, (1, 1e38), 3, 0),
    ("chlo.asin", mpmath.asin, (-1, 1), 3, 0),
    ("chlo.asinh", mpmath.asinh, (-1e38, 1e38), 3, 0),
    ("chlo.atan", mpmath.atan, (-1e38, 1e38), 3, 0),
    ("chlo.atanh", mpmath.atanh, (-1, 1), 3, 0),
    ("chlo.cosh", mpmath.cosh, (-712, 712), 3, 0),
    ("chlo.sinh", mpmath.sinh, (-712, 712), 3, 0),
    ("stablehlo.exp2", lambda x: 2**x, (-1100, 1100), 3, 0),
    ("stablehlo.log2", lambda x: mpmath.log(x, 2), (0, 1e38), 3, 0),
    ("chlo.erfc", mpmath.erfc, (-7, 30), 10, 0),
    ("chlo.erf_inv", mpmath.erfinv, (-1, 1), 10, 0),
    ("chlo.bessel_i1e", scaled_bessel, (-1e4, 1e4), 10, 0),
    ("chlo.lgamma", log_gamma, (0, 1e30), 10, 0),
    ("chlo.lgamma", log_gamma, (-50, 1), 10, 8),
    ("chlo.digamma", mpmath.digamma, (-50, 1e30), 10, 4),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("op", "exact", "interval", "bound", "floor"), REAL)
def test_real_bound(op, exact, interval, bound, floor, dtype):
    x = sweep(*interval, dtype)
    ulps = worst_ulps(run(op, x), [exact(mpmath.mpf(float(v))) for v in x], floor)
    computed_wider = dtype is np.float32 and op.startswith("chlo.")
    assert ulps <= (1 if computed_wider else bound)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("op", "exact", "first"),
    [
        ("chlo.zeta", mpmath.zeta, lambda rng: rng.uniform(1.01, 20, 200)),
        ("chlo.polygamma", mpmath.psi, lambda rng: rng.integers(1, 9, 200)),
    ],
)
def test_two_argument_bound(op, exact, first, dtype):
    rng = np.random.default_rng(0)
    a, b = first(rng).astype(dtype), rng.uniform(0.1, 30, 200).astype(dtype)
    want = [exact(float(s), float(q)) for s, q in zip(a, b, strict=True)]
    assert worst_ulps(run(op, a, b), want) <= (1 if dtype is np.float32 else 64)


def negative_axis(dtype):
    """From beside the pole at 0 to where every number is whole."""
    rng = np.random.default_rng(0)
    reach = 2.0 ** (np.finfo(dtype).nmant - 1)
    sizes = [rng.uniform(0, 40, 100), np.geomspace(1e-3, reach, 100), [8.5, 1000.5]]
    x = -np.concatenate(sizes).astype(dtype)
    return x[x != np.floor(x)]


def reflected_polygamma(n, x):
    """mpmath's own takes a time that grows with -x."""
    poles = mpmath.diff(lambda t: mpmath.pi * mpmath.cot(mpmath.pi * t), x, n)
    return (-1) ** n * mpmath.psi(n, 1 - x) - poles


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [1, 2, 5, 8])
def test_zeta_and_polygamma_left_of_zero(n, dtype):
    x = negative_axis(dtype)
    want = [reflected_polygamma(n, mpmath.mpf(float(v))) for v in x]
    # With an even n, the two nearest terms cancel in the middle between their poles.
    nearest = 2.0 ** (n + 1)
    scale = (-1) ** (n + 1) * math.factorial(n)
    bound, floor = (1, 0) if dtype is np.float32 else (64, nearest)
    zeta = run("chlo.zeta", np.full_like(x, n + 1), x)
    assert worst_ulps(zeta, [w / scale for w in want], floor) <= bound
    polygamma = run("chlo.polygamma", np.full_like(x, n), x)
    assert worst_ulps(polygamma, want, floor * abs(scale)) <= bound


def test_jax_reaches_them_too():
    x = np.float32([[-8.25, -10.5], [-40.75, 3]])
    want = [float(reflected_polygamma(1, v)) for v in x.ravel()[:3].tolist()]
    want = np.reshape([*want, np.pi**2 / 6 - 1.25], x.shape)
    slope = jax.grad(lambda x: jax.scipy.special.digamma(x).sum())
    np.testing.assert_allclose(slope(x), want, rtol=2e-7)
    zeta = jax.jit(lambda x: jax.lax.zeta(np.float32(2), x))
    np.testing.assert_allclose(zeta(x), want, rtol=2e-7)
    any_size = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 2"), x.dtype)
    exported = jax.export.export(zeta, platforms=["tenon"])(any_size)
    np.testing.assert_allclose(exported.call(x), want, rtol=2e-7)
    portable = jax.export.export(zeta, platforms=["cpu", "tenon"])(x)
    on_xla = portable.call(jax.device_put(x, xla_device()))
    np.testing.assert_allclose(on_xla, want, rtol=1e-6)
    for_cpu = jax.export.export(jax.jit(slope))(any_size)
    np.testing.assert_allclose(for_cpu.call(x), want, rtol=1e-6)
    specialised = tenon.Polymorphic(exported.mlir_module_serialized)
    np.testing.assert_allclose(specialised(x)[0], want, rtol=2e-7)


@pytest.mark.parametrize(
    ("function", "exact", "floor"),
    [
        (jax.lax.bessel_i1e, scaled_bessel, 0),
        (jax.lax.digamma, mpmath.digamma, 4),
        (jax.lax.erf_inv, mpmath.erfinv, 0),
        (jax.lax.erfc, mpmath.erfc, 0),
        (jax.lax.lgamma, log_gamma, 0),
    ],
)
def test_bounds_hold_in_jax(function: Any, exact: Any, floor: float) -> None:
    x = np.linspace(0.001, 0.999, 200, dtype=np.float32)
    want = [exact(mpmath.mpf(float(v))) for v in x]
    assert worst_ulps(np.asarray(function(x)), want, floor) <= 1


def test_zeta_where_the_terms_beside_zero_overflow():
    s, q = (
        np.array([2001, 2001, 2001, 2000, 2.5, 3]),
        -np.array([9.4, 9.6, 9.5, 9.4, 9.4, 9]),
    )
    want = [-np.inf, np.inf, 0, np.inf, np.nan, np.nan]
    np.testing.assert_array_equal(run("chlo.zeta", s, q), want)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zeta_of_high_orders(dtype):
    s, q = np.meshgrid([15, 24, 30, 31, 32, 33, 64], [-2.999, -2.45, -0.7, 0.9, 1, 3.5])
    s, q = s.ravel().astype(dtype), q.ravel().astype(dtype)
    want = [
        mpmath.fsum((mpmath.mpf(start) + k) ** -order for k in range(400))
        for order, start in zip(s.tolist(), q.tolist(), strict=True)
    ]
    assert worst_ulps(run("chlo.zeta", s, q), want) <= (
        1 if dtype is np.float32 else 64
    )
    limits = run("chlo.zeta", np.full(3, np.inf, dtype), np.array([0.5, 1, 2], dtype))
    np.testing.assert_array_equal(limits, [np.inf, 1, 0])


@pytest.mark.parametrize("function", [jax.lax.zeta, jax.lax.polygamma])
def test_zeta_and_polygamma_need_few_temporaries(function):
    x = jax.ShapeDtypeStruct((1 << 20,), np.float32)
    compiled = jax.jit(function).lower(x, x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes <= 10 * x.size


@pytest.mark.parametrize("q", [-20.3, -0.25, 1.5])
def test_derivatives_of_zeta_in_q(q):
    def zeta(q):
        return jax.scipy.special.zeta(2, q)

    q = jax.numpy.float32(q)
    first, second = (
        float(reflected_polygamma(n, mpmath.mpf(float(q)))) for n in (2, 3)
    )
    np.testing.assert_allclose(jax.grad(zeta)(q), first, rtol=1e-6)
    np.testing.assert_allclose(jax.vmap(jax.jacfwd(zeta))(q[None]), first, rtol=1e-6)
    np.testing.assert_allclose(jax.hessian(zeta)(q), second, rtol=1e-6)


def test_derivatives_of_zeta_in_both_arguments():
    def zeta(point):
        return jax.scipy.special.zeta(*point)

    def exact(*orders):
        return float(mpmath.diff(mpmath.zeta, (2.5, 1.5), orders))

    point = jax.numpy.float32([2.5, 1.5])
    gradient = [exact(1, 0), exact(0, 1)]
    np.testing.assert_allclose(jax.grad(zeta)(point), gradient, rtol=1e-5)
    hessian = [[exact(2, 0), exact(1, 1)], [exact(1, 1), exact(0, 2)]]
    np.testing.assert_allclose(jax.hessian(zeta)(point), hessian, rtol=1e-5)
    assert np.isnan(jax.grad(jax.scipy.special.zeta, 1)(0.5, 2.0))


INF, NAN = np.inf, np.nan
I1E = 0.2079104153497085
SPECIAL_INPUTS = [0.0, -0.0, 1, -1, INF, -INF, NAN]
SPECIAL = {
    "chlo.acos": [np.pi / 2, np.pi / 2, 0, np.pi, NAN, NAN, NAN],
    "chlo.acosh": [NAN, NAN, 0, NAN, INF, NAN, NAN],
    "chlo.asin": [0.0, -0.0, np.pi / 2, -np.pi / 2, NAN, NAN, NAN],
    "chlo.asinh": [0.0, -0.0, np.arcsinh(1), -np.arcsinh(1), INF, -INF, NAN],
    "chlo.atan": [0.0, -0.0, np.pi / 4, -np.pi / 4, np.pi / 2, -np.pi / 2, NAN],
    "chlo.atanh": [0.0, -0.0, INF, -INF, NAN, NAN, NAN],
    "chlo.cosh": [1, 1, np.cosh(1), np.cosh(1), INF, INF, NAN],
    "chlo.sinh": [0.0, -0.0, np.sinh(1), -np.sinh(1), INF, -INF, NAN],
    "chlo.erfc": [1, 1, 0.15729920705028513, 1.842700792949715, 0, 2, NAN],
    "chlo.erf_inv": [0.0, -0.0, INF, -INF, NAN, NAN, NAN],
    "chlo.bessel_i1e": [0.0, -0.0, I1E, -I1E, 0.0, -0.0, NAN],
    "chlo.lgamma": [INF, INF, 0, INF, INF, INF, NAN],
    "chlo.digamma": [NAN, NAN, -np.euler_gamma, NAN, INF, NAN, NAN],
    "stablehlo.exp2": [1, 1, 2, 0.5, INF, 0, NAN],
    "stablehlo.log2": [-INF, -INF, 0, NAN, INF, NAN, NAN],
}


@pytest.mark.parametrize("op", SPECIAL)
def test_special_values(op):
    got, want = run(op, np.array(SPECIAL_INPUTS)), np.array(SPECIAL[op])
    np.testing.assert_allclose(got, want, rtol=4e-15)
    np.testing.assert_array_equal(
        np.signbit(got[want == 0]), np.signbit(want[want == 0])
    )


COMPLEX = {
    "stablehlo.exponential": np.exp,
    "stablehlo.log": np.log,
    "stablehlo.sqrt": np.sqrt,
    "stablehlo.sine": np.sin,
    "stablehlo.cosine": np.cos,
    "stablehlo.tan": np.tan,
    "stablehlo.tanh": np.tanh,
    "chlo.acos": np.arccos,
    "chlo.acosh": np.arccosh,
    "chlo.asin": np.arcsin,
    "chlo.asinh": np.arcsinh,
    "chlo.atan": np.arctan,
    "chlo.atanh": np.arctanh,
    "chlo.cosh": np.cosh,
    "chlo.sinh": np.sinh,
}


@pytest.mark.parametrize(("dtype", "bound"), [(np.complex64, 1), (np.complex128, 6)])
@pytest.mark.parametrize("op", COMPLEX)
def test_complex_bound_on_and_off_the_branch_cuts(op, dtype, bound):
    sizes = np.concatenate(
        [[0], np.geomspace(1e-20, 80, 40), np.linspace(0.11, 3.1, 20)]
    )
    parts = np.concatenate([sizes, -sizes])
    z = np.array([complex(re, im) for re in parts for im in parts if re or im], dtype)
    want = COMPLEX[op](z.astype(np.clongdouble))
    error = np.abs(run(op, z) - want) / np.abs(want)
    assert error.max() <= bound * np.finfo(dtype).eps


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_magnitude_over_the_whole_range(dtype: Any) -> None:
    info = np.finfo(dtype)
    sizes = np.geomspace(float(info.smallest_subnormal), float(info.max) / 2, 150)
    re, im = np.meshgrid(*[np.array([0, *sizes, INF, NAN], dtype)] * 2)
    with jax.enable_x64(True):
        got = jax.jit(lambda re, im: abs(jax.lax.complex(re, im)))(re, im)
    want = np.hypot(re.astype(np.longdouble), im).astype(dtype)
    np.testing.assert_allclose(got, want, 2 * info.eps, info.smallest_subnormal)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_tanh_far_from_the_imaginary_axis(dtype: Any) -> None:
    parts = [(30, 1), (-400, 2), (1e30, 1), (INF, 1), (-INF, INF), (INF, NAN)]
    z = np.array([complex(*each) for each in parts], dtype)
    with np.errstate(invalid="ignore"):
        want = np.tanh(z)
    got = run("stablehlo.tanh", z)
    np.testing.assert_array_equal(got.real, want.real)
    np.testing.assert_allclose(got.imag, want.imag, 8 * np.finfo(dtype).eps)

"""The families of sweep.py. Each draws one program, of about a millisecond, and its arguments."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jax import lax

Program = tuple[Callable[..., Any], tuple[Any, ...]]
F32, F64, BF16, F16 = np.float32, np.float64, jnp.bfloat16, np.float16
C64, C128, I32, I8 = np.complex64, np.complex128, np.int32, np.int8
FLOATS = (F32, F32, F32, F64, BF16)


class Draw:
    """Seeded choices, which it remembers so as to name the case."""

    def __init__(self, seed: Sequence[int]) -> None:
        self.rng = np.random.default_rng(seed)
        self.notes: list[str] = []

    def pick(self, *options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def noted(self, name: str, *options: Any) -> Any:
        choice = self.pick(*options)
        self.notes.append(f"{name}={choice}")
        return choice

    def named(self, **options: Any) -> Any:
        self.notes.append(self.pick(*options))
        return options[self.notes[-1]]

    def size(self, low: float, high: float) -> int:
        """Log-uniform; half the time a power of two."""
        exponent = self.rng.uniform(np.log2(low), np.log2(max(low, high)))
        return max(1, int(2 ** self.pick(exponent, round(exponent))))

    def shape(self, elements: float, rank: int) -> tuple[int, ...]:
        sizes = []
        for _ in range(rank - 1):
            sizes.append(self.size(2, (elements / prod(sizes)) ** 0.6))
        sizes.append(max(2, int(elements / prod(sizes))))
        return tuple(int(size) for size in self.rng.permutation(sizes))

    def array(self, dtype: Any, *shape: int) -> np.ndarray:
        kind = np.dtype(dtype).kind
        if kind in "iub":
            return self.rng.integers(0, 2 if kind == "b" else 100, shape).astype(dtype)
        values = self.rng.standard_normal(shape, F32)
        return (values + 1j * np.roll(values, 1) if kind == "c" else values).astype(
            dtype
        )

    def indices(self, high: int, *shape: int) -> np.ndarray:
        return self.rng.integers(0, high, shape, I32)

    def describe(self, args: Any) -> str:
        arrays = [f"{a.dtype}{list(a.shape)}".replace(" ", "") for a in args]
        return " ".join(self.notes + arrays)


FAMILIES: dict[str, Callable[[Draw], Program]] = {}


def family(builder: Callable[[Draw], Program]) -> Callable[[Draw], Program]:
    FAMILIES[builder.__name__] = builder
    return builder


def gradient(fn: Callable[..., Any], *argnums: int) -> Callable[..., Any]:
    return jax.grad(lambda *args: jnp.sum(jnp.square(fn(*args).astype(F32))), argnums)


@family
def elementary(d: Draw) -> Program:
    names = "exp expm1 log log1p log2 sin cos tan tanh sinh cosh arcsin arctan arcsinh arctanh cbrt"
    fn = d.named(
        **{name: getattr(jnp, name) for name in names.split()},
        pow=lambda x: x**1.7,
        atan2=lambda x: jnp.arctan2(x, 1 - x),
        mod=lambda x: (100 * x) % 0.7,
        gelu=jax.nn.gelu,
        softplus=jax.nn.softplus,
    )
    return fn, (d.rng.uniform(0.01, 0.95, 300_000).astype(d.pick(*FLOATS, F16)),)


@family
def special(d: Draw) -> Program:
    names = "erf erfc erfinv gammaln digamma ndtri log_ndtr i0e i1e logit"
    fn = d.named(
        **{name: getattr(jsp.special, name) for name in names.split()},
        gammainc=lambda x: jsp.special.gammainc(3 * x, 2 - x),
        betainc=lambda x: jsp.special.betainc(2 + x, 3 - x, x),
    )
    return fn, (d.rng.uniform(0.01, 0.95, 50_000).astype(d.pick(F32, F32, F64)),)


@family
def complex_math(d: Draw) -> Program:
    fn = d.named(
        exp=jnp.exp,
        log=jnp.log,
        sqrt=jnp.sqrt,
        abs=jnp.abs,
        angle=jnp.angle,
        product=lambda z: z * z + z.conj(),
        quotient=lambda z: (z + 1) / z,
        phase=lambda z: z * jnp.exp(1j * z.real),
        tanh=jnp.tanh,
        total=jnp.sum,
    )
    return fn, (d.array(d.pick(C64, C128), 200_000),)


@family
def integer_math(d: Draw) -> Program:
    fn = d.named(
        divide=lambda x: x // (x[::-1] + 1),
        modulo=lambda x: x % 7,
        mix=lambda x: (x * 31 ^ (x >> 3)) + (x << 2),
        count=lax.population_count,
        to_float=lambda x: x.astype(F32) / 255,
        pack=lambda x: jnp.packbits(x > 50),
    )
    return fn, (d.array(d.pick(I8, np.uint8, np.int16, I32, np.int64), 1_000_000),)


@family
def broadcast(d: Draw) -> Program:
    shape, dtype = d.shape(1e6, d.pick(2, 3, 4)), d.pick(*FLOATS, F16)
    partial_shapes = [[d.pick(1, size) for size in shape] for _ in range(2)]
    args = [d.array(dtype, *each) for each in (shape, *partial_shapes)]
    return lambda x, a, b: jnp.maximum(x * a + b, 0), tuple(args)


@family
def reduce(d: Draw) -> Program:
    shape = d.shape(2e6, d.pick(2, 2, 3, 4))
    axis = d.noted("axis", *range(len(shape)))
    fn = d.named(
        sum=jnp.sum,
        max=jnp.max,
        argmax=jnp.argmax,
        var=jnp.var,
        any=lambda x, axis: jnp.any(x > 3, axis),
        norm=jnp.linalg.vector_norm,
        logsumexp=jax.nn.logsumexp,
    )
    return partial(fn, axis=axis), (d.array(d.pick(F32, F32, F64), *shape),)


@family
def normalise(d: Draw) -> Program:
    shape = d.shape(7e5, d.pick(2, 3, 4))
    axis = d.noted("axis", -1, -1, *range(len(shape)))
    fn = d.named(
        softmax=jax.nn.softmax,
        log_softmax=jax.nn.log_softmax,
        standardize=jax.nn.standardize,
    )
    layer = lambda x, w: w * fn(x, axis=axis)
    args = (d.array(F32, *shape), d.array(F32, *shape))
    return d.named(forward=layer, gradient=gradient(layer, 0, 1)), args


@family
def cumulative(d: Draw) -> Program:
    shape = d.shape(5e5, d.pick(1, 2, 3))
    axis = d.noted("axis", *range(len(shape)))

    def recurrence(x: Any, axis: int) -> Any:
        combine = lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1])
        return lax.associative_scan(combine, (0.5 / (1 + x * x), x), axis=axis)[1]

    fn = d.named(
        cumsum=jnp.cumsum,
        cummax=lax.cummax,
        cumlogsumexp=lax.cumlogsumexp,
        recurrence=recurrence,
    )
    return partial(fn, axis=axis), (d.array(d.pick(F32, F64), *shape),)


@family
def transpose(d: Draw) -> Program:
    shape = d.shape(1.5e6, d.pick(2, 3, 4, 5))
    order = d.noted(
        "order", tuple(int(i) for i in np.roll(d.rng.permutation(len(shape)), 1))
    )
    return lambda x: x.transpose(order) + 1, (
        d.array(d.pick(*FLOATS, np.uint8, C64), *shape),
    )


@family
def rearrange(d: Draw) -> Program:
    shape = d.shape(7e5, d.pick(2, 3))
    axis = d.noted("axis", *range(len(shape)))
    fn = d.named(
        roll=lambda x: jnp.roll(x, 3, axis),
        flip=lambda x: jnp.flip(x, axis),
        stack=lambda x: jnp.stack([x, x + 1, x * 2], axis + 1),
        concatenate=lambda x: jnp.concatenate([x, -x, x * x], axis),
        repeat=lambda x: jnp.repeat(x, 3, axis),
        edge=lambda x: jnp.pad(x, 1, "edge"),
        wrap=lambda x: jnp.pad(x, 1, "wrap"),
        pad=lambda x: jnp.pad(x, 2),
        stride=lambda x: lax.slice_in_dim(x, 0, None, 2, axis),
        diff=lambda x: jnp.diff(x, axis=axis),
        laplace=lambda x: (
            sum(jnp.roll(x, s, a) for s in (1, -1) for a in range(x.ndim)) - x
        ),
    )
    return fn, (d.array(d.pick(F32, F32, F64, np.uint8), *shape),)


def product(
    d: Draw, dtype: Any, m: int, k: int, n: int, batch: tuple[int, ...] = ()
) -> Program:
    left, right = d.pick("mk", "mk", "km"), d.pick("kn", "nk")
    d.notes.append(f"{left},{right}")
    sizes = {"m": m, "k": k, "n": n}
    args = tuple(
        d.array(dtype, *batch, *(sizes[c] for c in each)) for each in (left, right)
    )
    wide = I32 if dtype == I8 else None
    return partial(
        jnp.einsum, f"...{left},...{right}->...mn", preferred_element_type=wide
    ), args


@family
def matmul(d: Draw) -> Program:
    return product(d, d.pick(F32, F32, F64), *d.shape(1e8, 3))


@family
def matmul_types(d: Draw) -> Program:
    return product(
        d,
        d.pick(BF16, BF16, F16, I8, I32, C64, C128),
        *(d.size(128, 768) for _ in "mkn"),
    )


@family
def matmul_thin(d: Draw) -> Program:
    thin, k, wide = d.size(1, 24), d.size(256, 4096), d.size(256, 4096)
    return product(
        d,
        d.pick(*FLOATS),
        *d.pick((thin, k, wide), (wide, k, thin), (thin, 50 * k, thin)),
    )


@family
def matmul_batched(d: Draw) -> Program:
    m, k, n = (d.size(2, 96) for _ in "mkn")
    return product(
        d, d.pick(F32, F32, F64, C64), m, k, n, (int(5e5 / (m * k + k * n + m * n)),)
    )


@family
def matmul_quantised(d: Draw) -> Program:
    m, k, n = d.pick(1, 1, 4, 64), 32 * d.size(16, 96), d.size(512, 4096)
    x, w = d.array(d.pick(F32, BF16), m, k), d.array(I8, k, n)
    if d.noted("scales", "channel", "group") == "channel":
        return lambda x, w, s: x @ w.astype(x.dtype) * s, (x, w, d.array(x.dtype, n))
    scales = d.array(x.dtype, k // 32, 1, n)
    return (
        lambda x, w, s: x @ (w.reshape(-1, 32, n).astype(x.dtype) * s).reshape(k, n),
        (x, w, scales),
    )


@family
def einsum(d: Draw) -> Program:
    spec = d.noted(
        "spec",
        "abcd,cdef->abef",
        "abcd,becf->adef",
        "abc,cde,ebf->adf",
        "bij,jk,bkl->bil",
        "abcd,ea,fb->efcd",
        "nij,nj->ni",
        "ni,nj,ijk->nk",
        "abcde,ced->ab",
        "bhqd,bkhd->bhqk",
    )
    terms = spec.split("->")[0].split(",")
    letters = sorted(set("".join(terms)))
    sizes = dict(zip(letters, d.shape(4e6, len(letters)), strict=True))
    dtype = d.pick(F32, F64, C64)
    return partial(jnp.einsum, spec), tuple(
        d.array(dtype, *(sizes[c] for c in t)) for t in terms
    )


@family
def attention(d: Draw) -> Program:
    length, depth = d.size(64, 1024), d.pick(32, 64, 80, 128)
    queries, heads = d.pick(1, length, length), 2 * max(1, 2**19 // length**2)
    dtype, groups = d.pick(F32, F32, BF16), d.pick(1, 2)
    q = d.array(dtype, 1, queries, heads, depth)
    k, v = (d.array(dtype, 1, length, heads // groups, depth) for _ in "kv")
    fn = partial(jax.nn.dot_product_attention, is_causal=queries > 1)
    return d.named(forward=fn, gradient=gradient(fn, 0, 1, 2)), (q, k, v)


def convolve(
    d: Draw, rank: int, channels: int, features: int, groups: int, work: float
) -> Program:
    window = (
        d.pick(1, 3, 3, 3, 5, 7) if rank == 2 else d.pick(3, 5 if rank == 3 else 15)
    )
    stride, dilation = d.noted("stride,dilation", (1, 1), (1, 1), (2, 1), (1, 2))
    batch, spatial = d.pick(1, 1, 8), "DHW"[-rank:]
    points = min(
        work * groups / (channels * features * window**rank),
        1e6 / max(channels, features),
    )
    side = max(8, int((points / batch) ** (1 / rank)))
    layout, kernel = d.pick(
        (f"N{spatial}C", f"{spatial}IO"), (f"NC{spatial}", f"OI{spatial}")
    )
    d.notes.append(layout)
    sizes = {"N": batch, "C": channels, "I": channels // groups, "O": features}
    dtype = d.pick(F32, F32, F32, F32, BF16)
    x = d.array(dtype, *(sizes.get(c, side) for c in layout))
    w = d.array(dtype, *(sizes.get(c, window) for c in kernel))
    fn = partial(
        lax.conv_general_dilated,
        window_strides=(stride,) * rank,
        padding="SAME",
        rhs_dilation=(dilation,) * rank,
        dimension_numbers=(layout, kernel, layout),
        feature_group_count=groups,
    )
    return d.named(forward=fn, gradient=gradient(fn, 0, 1)), (x, w)


@family
def convolution(d: Draw) -> Program:
    return convolve(d, d.pick(1, 2, 2, 2, 3), d.size(1, 256), d.size(1, 256), 1, 6e7)


@family
def convolution_grouped(d: Draw) -> Program:
    channels = 8 * d.size(2, 32)
    return convolve(
        d, d.pick(1, 2, 2), channels, channels, d.pick(channels, channels, 8), 3e6
    )


@family
def signal(d: Draw) -> Program:
    line, image = (
        d.array(F32, d.size(2e4, 2e5)),
        d.array(F32, d.size(128, 512), d.size(128, 512)),
    )
    taps, side = d.array(F32, d.size(3, 300)), d.pick(3, 5, 11)
    places = d.rng.uniform(0, 127, (2, 100_000)).astype(F32)
    return d.named(
        convolve=(jnp.convolve, (line, taps)),
        convolve2d=(
            partial(jsp.signal.convolve2d, mode="same"),
            (image, d.array(F32, side, side)),
        ),
        fftconvolve=(jsp.signal.fftconvolve, (line, taps)),
        resize=(lambda x: jax.image.resize(x, (300, 700), "bilinear"), (image,)),
        map_coordinates=(
            partial(jsp.ndimage.map_coordinates, order=1),
            (image, places),
        ),
        stft=(lambda x: jsp.signal.stft(x, nperseg=400)[2], (line,)),
    )


@family
def pooling(d: Draw) -> Program:
    channels, (window, stride) = (
        d.size(3, 128),
        d.noted("window,stride", (2, 2), (3, 2), (3, 1)),
    )
    side, last = int((1e5 / channels) ** 0.5), d.pick(True, False)
    dims = lambda s, n=1, c=1: (n, s, s, c) if last else (n, c, s, s)
    start, op = d.named(max=(-np.inf, lax.max), sum=(0.0, lax.add))
    fn = lambda x: lax.reduce_window(
        x, F32(start), op, dims(window), dims(stride), "SAME"
    )
    return d.named(forward=fn, gradient=gradient(fn, 0)), (
        d.array(F32, *dims(side, 4, channels)),
    )


@family
def fft(d: Draw) -> Program:
    name = d.noted("kind", "fft", "fft", "rfft", "irfft", "fft2", "rfft2", "fftn")
    rank = 3 if name == "fftn" else d.pick(2, 3) if "2" in name else d.pick(1, 2)
    shape = [d.pick(size, 1 << round(np.log2(size))) for size in d.shape(2e5, rank)]
    dtype = d.pick(F32, F64) if name.startswith("r") else d.pick(C64, C128)
    return getattr(jnp.fft, name), (d.array(dtype, *shape),)


@family
def sort(d: Draw) -> Program:
    shape = d.shape(1e5, d.pick(1, 2, 2))
    axis = d.noted("axis", -1, -1, 0)
    fn = d.named(
        sort=partial(jnp.sort, axis=axis),
        argsort=partial(jnp.argsort, axis=axis),
        median=partial(jnp.median, axis=axis),
        top_k=lambda x: lax.top_k(x, min(50, shape[-1]))[0],
        lexsort=lambda x: jnp.lexsort((x, x[::-1] > 0), axis),
        argmin=lambda x: lax.top_k(-x, 1)[0],
    )
    return fn, (d.array(d.pick(F32, F32, F64, I32), *shape),)


@family
def search(d: Draw) -> Program:
    table, x = np.sort(d.array(F32, d.size(16, 1e5))), d.array(F32, 50_000)
    fn = d.named(
        searchsorted=jnp.searchsorted,
        interp=lambda t, x: jnp.interp(x, t, t * t),
        histogram=lambda t, x: jnp.histogram(x, t)[0],
        unique=lambda _, x: jnp.unique(jnp.round(99 * x), size=999),
        nonzero=lambda _, x: jnp.nonzero(x > 0, size=30_000)[0],
        bincount=lambda t, x: jnp.bincount(jnp.abs(99 * x).astype(I32), length=t.size),
    )
    return fn, (table, x)


@family
def gather(d: Draw) -> Program:
    rows, width = d.size(100, 2e4), d.size(1, 256)
    x, i = d.array(d.pick(*FLOATS), rows, width), d.indices(rows, 600_000 // width)
    return d.named(
        rows=(lambda x, i: x[i], (x, i)),
        columns=(lambda x, i: x[:, i], (x.T.copy(), i)),
        points=(lambda x, i: x[i, i % width], (x, i)),
        along=(partial(jnp.take_along_axis, axis=1), (x, d.indices(width, rows, 8))),
        windows=(
            jax.vmap(lambda x, i: lax.dynamic_slice_in_dim(x, i, 4), (None, 0)),
            (x, i[::4]),
        ),
    )


@family
def scatter(d: Draw) -> Program:
    rows, width, dtype = d.size(10, 2e4), d.size(1, 256), d.pick(F32, F32, F64)
    x, i = d.array(dtype, rows, width), d.indices(rows, 400_000 // width)
    fn = d.named(
        add=lambda x, i, u: x.at[i].add(u),
        max=lambda x, i, u: x.at[i].max(u),
        columns=lambda x, i, u: x.T.at[:, i].add(u.T),
        points=lambda x, i, u: x.at[i, i % width].add(u[:, 0]),
        sparse_product=lambda x, i, u: jax.ops.segment_sum(x[i[::-1]] * u, i, rows),
    )
    return fn, (x, i, d.array(dtype, i.size, width))


def factorise(d: Draw, batch: tuple[int, ...], n: int) -> Program:
    a = d.array(d.pick(F32, F64), *batch, n, n)
    a = a @ a.swapaxes(-1, -2) / n + np.eye(n, dtype=a.dtype)
    la = jnp.linalg
    fn = d.named(
        cholesky=la.cholesky,
        solve=lambda a: la.solve(a, a[..., :1] + 1),
        inv=la.inv,
        slogdet=lambda a: la.slogdet(a)[1],
        qr=lambda a: jnp.abs(la.qr(a)[0]),
        eigh=lambda a: la.eigh(a)[0],
        svd=lambda a: la.svd(a)[1],
        expm=lambda a: jsp.linalg.expm(-a),
        triangular=lambda a: jsp.linalg.solve_triangular(a, a + 1, lower=True),
        cholesky_gradient=gradient(lambda a: jnp.sin(la.cholesky(a)), 0),
    )
    return fn, (a,)


@family
def linalg_large(d: Draw) -> Program:
    return factorise(d, (), d.size(64, 400))


@family
def linalg_batched(d: Draw) -> Program:
    n = d.size(2, 40)
    return factorise(d, (20_000 // n**2,), n)


@family
def random(d: Draw) -> Program:
    r, n = jax.random, d.size(2e4, 2e5)
    fn = d.named(
        uniform=lambda k: r.uniform(k, (n,), F32),
        normal=lambda k: r.normal(k, (n // 3, 3), F32),
        bernoulli=lambda k: r.bernoulli(k, F32(0.3), (n,)),
        randint=lambda k: r.randint(k, (n,), 0, 77, I32),
        permutation=lambda k: r.permutation(k, n // 4),
        gamma=lambda k: r.gamma(k, 2.5, (n // 16,)),
        categorical=lambda k: r.categorical(k, jnp.zeros((n // 50, 50), F32)),
        poisson=lambda k: r.poisson(k, 4.0, (n // 8,)),
        split=lambda k: jax.vmap(lambda k: r.uniform(k, (2,), F32))(r.split(k, n // 4)),
    )
    d.notes.append(f"n={n}")
    return lambda seed: fn(r.key(seed)), (np.array(7, I32),)


@family
def recurrent(d: Draw) -> Program:
    batch, width = d.size(1, 64), d.size(2, 256)
    steps = int(np.clip(2e7 / (batch * width * width), 20, 2000))
    dtype = d.pick(F32, F32, F64)

    def fn(w: Any, xs: Any) -> Any:
        cell = lambda h, x: (jnp.tanh(h @ w / width + x),) * 2
        return lax.scan(cell, xs[0], xs)[1]

    args = (d.array(dtype, width, width), d.array(dtype, steps, batch, width))
    return d.named(forward=fn, gradient=gradient(fn, 0)), args


@family
def mapped_control(d: Draw) -> Program:
    def newton(x: Any) -> Any:
        far = lambda y: jnp.max(jnp.abs(y * y - x * x - 1)) > 1e-3
        return lax.while_loop(far, lambda y: (y + (x * x + 1) / y) / 2, 10 + x * x)

    def branches(x: Any) -> Any:
        step = lambda i, y: lax.switch(
            (y[0] > 0) + i % 2, [jnp.sin, jnp.abs, lambda y: y / 2], y
        )
        return lax.fori_loop(0, 20, step, x)

    def fill(x: Any) -> Any:
        return lax.fori_loop(1, x.size, lambda i, y: y.at[i].add(y[i - 1] / 2), x)

    width = d.size(2, 64)
    mapper = d.named(vmap=jax.vmap, map=lambda f: partial(lax.map, f))
    return mapper(d.named(newton=newton, branches=branches, fill=fill)), (
        d.array(F32, 20_000 // width, width),
    )


@family
def pairwise(d: Draw) -> Program:
    depth = d.size(2, 64)
    x = d.array(d.pick(F32, F64), int((2e6 / depth) ** 0.5), depth)
    squares = lambda x: jnp.sum((x[:, None] - x[None]) ** 2, -1)
    return d.named(
        kernel=lambda x: jnp.exp(-squares(x) / depth),
        forces=gradient(lambda x: 1 / (1 + squares(x)), 0),
        neighbours=lambda x: lax.top_k(-squares(x), 8)[0],
    ), (x,)


@family
def derivatives(d: Draw) -> Program:
    inputs, width = d.size(2, 16), d.size(16, 128)
    take = d.named(jacfwd=jax.jacfwd, jacrev=jax.jacrev, hessian=jax.hessian)

    def fn(xs: Any, a: Any, b: Any) -> Any:
        return jax.vmap(take(lambda x: jnp.tanh(jnp.tanh(x @ a) @ b / width)[:2]))(xs)

    points = int(3e7 / (width * inputs) ** 2) + 16
    return fn, (
        d.array(F32, points, inputs),
        d.array(F32, inputs, width),
        d.array(F32, width, width),
    )

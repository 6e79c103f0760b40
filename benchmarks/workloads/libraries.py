"""Typical uses of third-party JAX libraries, for `compare.py --programs`.

Each builder imports its own library; libraries-requirements.txt has the versions.
"""

import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from programs import F32, Builder, Program, Rng, Tree, Workload, raw_key

WORKLOADS: dict[str, Workload] = {}


def workload(family: str, **options: Any) -> Callable[[Builder], Builder]:
    def register(builder: Builder) -> Builder:
        WORKLOADS[builder.__name__] = Workload(builder, family, **options)
        return builder

    return register


# Inputs


def normal(rng: Rng, *shape: int, std: float = 1.0, dtype: Any = F32) -> np.ndarray:
    return (rng.standard_normal(shape) * std).astype(dtype)


def weights(rng: Rng, shapes: Tree, fan_in_last: bool = False) -> Tree:
    """Seeded values for a tree of shapes, so that no initialiser has to run."""

    def fill(x: Any) -> np.ndarray:
        if len(x.shape) < 2:
            return normal(rng, *x.shape, std=0.3, dtype=x.dtype)
        fan_in = np.prod(x.shape[1:] if fan_in_last else x.shape[:-1])
        return normal(rng, *x.shape, std=fan_in**-0.5, dtype=x.dtype)

    return jax.tree.map(fill, shapes)


def flat(tree: Tree) -> Array:
    """One norm for each array: a gradient that is all rounding error cannot fail it."""
    return jnp.stack([jnp.linalg.norm(x.ravel()) for x in jax.tree.leaves(tree)])


def optax_step(loss_fn: Callable[..., Array], params: Tree, *batch: Tree) -> Program:
    """One step of clipped AdamW. A large epsilon keeps the update well conditioned."""
    import optax

    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-3, eps=1e-3))

    def step(state: Tree, *batch: Tree) -> Tree:
        params, moments = state
        loss, grads = jax.value_and_grad(loss_fn)(params, *batch)
        updates, moments = optimiser.update(grads, moments, params)
        moments = jax.tree.map(lambda m: m + 1e-3 if m.ndim else m, moments)
        return (optax.apply_updates(params, updates), moments), loss

    shapes = jax.eval_shape(optimiser.init, params)
    moments = jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), shapes)
    return step, ((params, moments), *batch)


# Physics


@workload("physics", tol=2e-3)
def mjx_humanoid(rng: Rng, scale: str) -> Program:
    """Four MuJoCo steps of 64 humanoids that stand on the floor."""
    from importlib.resources import files

    import mujoco
    from mujoco import mjx

    xml = files("mujoco.mjx") / "test_data/humanoid/humanoid.xml"
    host = mujoco.MjModel.from_xml_string(xml.read_text())
    model, rest = mjx.put_model(host), mjx.make_data(host)

    def rollout(qpos: Array, qvel: Array, controls: Array) -> Tree:
        def step(data: Tree, ctrl: Array) -> Tree:
            return mjx.step(model, data.replace(ctrl=ctrl)), None

        data, _ = lax.scan(step, rest.replace(qpos=qpos, qvel=qvel), controls)
        return data.qpos, data.qvel

    qpos = np.tile(host.qpos0.astype(F32), (64, 1))
    qpos[:, 2] -= 0.01
    qpos[:, 7:] += normal(rng, 64, host.nq - 7, std=0.02)
    qvel, controls = normal(rng, 64, host.nv, std=0.1), normal(rng, 64, 4, host.nu)
    return jax.vmap(rollout), (qpos, qvel, 0.3 * controls)


@workload("physics", tol=1e-6, x64=True)
def dynamiqs_lindblad(rng: Rng, scale: str) -> Program:
    """A driven, lossy Kerr oscillator of 32 levels at four drives, in complex128."""
    import dynamiqs as dq

    dq.set_precision("double")
    dq.set_progress_meter(False)

    def solve(drives: Array) -> Array:
        a = dq.destroy(32)
        kerr = 0.05 * a.dag() @ a.dag() @ a @ a
        h = kerr + drives[:, None, None] * (a + a.dag())
        times = jnp.linspace(0, 2.0, 21)
        result = dq.mesolve(h, [0.5 * a], dq.coherent(32, 1.0), times, exp_ops=[a])
        return result.expects

    return solve, (np.linspace(0.2, 1.0, 4),)


@workload("physics", tol=1e-6, x64=True)
def dynamiqs_expm(rng: Rng, scale: str) -> Program:
    """A 64-level oscillator propagated by matrix exponentials, saved at 51 times.

    The library takes a shortcut only if `jax.default_backend()` is "cpu".
    """
    import dynamiqs as dq

    dq.set_precision("double")

    def solve(drive: Array) -> Array:
        a = dq.destroy(64)
        h = a.dag() @ a + drive * (a + a.dag())
        times, method = jnp.linspace(0, 2.0, 51), dq.method.Expm()
        return dq.sesolve(h, dq.fock(64, 0), times, exp_ops=[a], method=method).expects

    return solve, (np.array(0.7),)


# Differential equations and solvers


@workload("solvers", tol=1e-5, x64=True)
def diffrax_stiff(rng: Rng, scale: str) -> Program:
    """Robertson's reactions with an implicit method, for 32 sets of rates."""
    import diffrax

    def field(t: Array, y: Array, k: Array) -> Array:
        a, b, c = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
        return jnp.stack([c - a, a - b - c, b])

    def solve(k: Array) -> Array:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            diffrax.Kvaerno5(),
            0.0,
            100.0,
            2e-4,
            jnp.array([1.0, 0.0, 0.0]),
            k,
            saveat=diffrax.SaveAt(ts=jnp.logspace(-4, 2, 13)),
            stepsize_controller=diffrax.PIDController(rtol=1e-8, atol=1e-8),
        ).ys

    return jax.vmap(solve), ([0.04, 3e7, 1e4] * rng.uniform(0.8, 1.2, (32, 3)),)


@workload("solvers", tol=5e-3)
def diffrax_neural_ode(rng: Rng, scale: str) -> Program:
    """The gradient of a neural ODE's loss, through adaptive steps with checkpoints."""
    import diffrax
    import equinox as eqx

    def make() -> Tree:
        return eqx.nn.MLP(4, 4, 64, 2, jax.nn.softplus, key=jax.random.key(0))

    shapes, static = eqx.partition(
        eqx.filter_eval_shape(make), lambda x: isinstance(x, jax.ShapeDtypeStruct)
    )

    def loss(params: Tree, ys: Array) -> Array:
        net = eqx.combine(params, static)

        def solve(y0: Array) -> Array:
            return diffrax.diffeqsolve(
                diffrax.ODETerm(lambda t, y, _: net(y)),
                diffrax.Tsit5(),
                0.0,
                5.0,
                0.1,
                y0,
                saveat=diffrax.SaveAt(ts=jnp.linspace(0, 5, 50)),
                stepsize_controller=diffrax.PIDController(rtol=1e-4, atol=1e-6),
            ).ys

        return jnp.mean((jax.vmap(solve)(ys[:, 0]) - ys) ** 2)

    return jax.value_and_grad(loss), (
        weights(rng, shapes, True),
        normal(rng, 32, 50, 4),
    )


@workload("solvers", tol=1e-3)
def ott_sinkhorn(rng: Rng, scale: str) -> Program:
    """The entropic transport cost between two clouds of points, and its gradient."""
    from ott.geometry import pointcloud
    from ott.solvers import linear

    def cost(x: Array, y: Array) -> Array:
        geometry = pointcloud.PointCloud(x, y, epsilon=0.5)
        return linear.solve(geometry, min_iterations=30, max_iterations=30).reg_ot_cost

    return jax.value_and_grad(cost), (normal(rng, 1000, 8), 1 + normal(rng, 1200, 8))


@workload("solvers", tol=1e-8, x64=True)
def sparse_cg(rng: Rng, scale: str) -> Program:
    """100 conjugate gradient steps on a 200 x 200 Poisson problem, stored as BCOO."""
    import scipy.sparse
    from jax.experimental import sparse

    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (200, 200))
    matrix = scipy.sparse.kronsum(line, line).tocsr().tocoo()

    def solve(data: Array, indices: Array, b: Array) -> Array:
        a = sparse.BCOO((data, indices), shape=matrix.shape)
        return jax.scipy.sparse.linalg.cg(lambda x: a @ x, b, tol=0, maxiter=100)[0]

    indices = np.stack([matrix.row, matrix.col], 1).astype(np.int32)
    return solve, (matrix.data, indices, rng.standard_normal(40_000))


# Statistics


@workload("statistics", tol=1e-5, x64=True)
def blackjax_chains(rng: Rng, scale: str) -> Program:
    """Five NUTS draws in each of 16 chains, for a stochastic volatility model."""
    import blackjax
    from jax.scipy import stats

    def draws(key: Array, starts: Array, returns: Array) -> Array:
        def log_density(q: Array) -> Array:
            step, h = jnp.exp(q[0] - 2), q[1:]
            walk = stats.norm.logpdf(jnp.diff(h), 0, step).sum()
            return walk + stats.t.logpdf(returns, 5, 0, jnp.exp(h)).sum() - q[0] ** 2

        nuts = blackjax.nuts(log_density, 0.01, jnp.ones(501), max_num_doublings=6)

        def chain(key: Array, start: Array) -> Array:
            def step(state: Tree, key: Array) -> Tree:
                state, _ = nuts.step(key, state)
                return state, state.position

            return lax.scan(step, nuts.init(start), jax.random.split(key, 5))[1]

        return jax.vmap(chain)(jax.random.split(key, 16), starts)

    starts = 0.1 * rng.standard_normal((16, 501))
    return draws, (raw_key(rng), starts, rng.standard_normal(500))


def gp_gradient(rng: Rng, points: int, kernel: Callable[..., Any]) -> Program:
    import tinygp

    def loss(p: Array, t: Array, y: Array) -> Array:
        a, b, c, noise = jnp.exp(p)
        return -tinygp.GaussianProcess(kernel(a, b, c), t, diag=noise).log_probability(
            y
        )

    t = np.sort(rng.uniform(0, points / 20, points))
    y = np.sin(t) + 0.3 * rng.standard_normal(points)
    return jax.value_and_grad(loss), (np.array([0.1, 0.5, 1.0, -2.0]), t, y)


@workload("statistics", tol=1e-8, x64=True)
def tinygp_dense(rng: Rng, scale: str) -> Program:
    """The gradient of an exact Gaussian process's likelihood at 1,000 points."""
    from tinygp import kernels

    def kernel(a: Array, b: Array, c: Array) -> Any:
        return a * kernels.Matern52(b) * kernels.ExpSineSquared(c, gamma=0.5)

    return gp_gradient(rng, 1000, kernel)


@workload("statistics", tol=1e-4)
def finufft_type1(rng: Rng, scale: str) -> Program:
    """A non-uniform FFT. The library registers a native handler through jax.ffi."""
    from jax_finufft import nufft1

    strengths = (normal(rng, 100_000) + 1j * normal(rng, 100_000)).astype(np.complex64)
    x, y = rng.uniform(-np.pi, np.pi, (2, 100_000)).astype(F32)
    return lambda c, x, y: nufft1((128, 128), c, x, y), (strengths, x, y)


# Neural networks


@workload("networks", tol=1e-3, donate=True)
def flax_unet_train(rng: Rng, scale: str) -> Program:
    """One Optax step of a small diffusion U-Net in Flax Linen."""
    import flax.linen as nn

    def block(x: Array, width: int) -> Array:
        y = nn.silu(nn.GroupNorm(8)(nn.Conv(width, (3, 3))(x)))
        return nn.Conv(width, (1, 1))(x) + nn.Conv(width, (3, 3))(y)

    class UNet(nn.Module):
        @nn.compact
        def __call__(self, x: Array) -> Array:
            a = block(x, 32)
            b = block(nn.avg_pool(a, (2, 2), (2, 2)), 64)
            c = nn.max_pool(b, (2, 2), (2, 2))
            c += nn.MultiHeadAttention(4)(c.reshape(len(c), -1, 64)).reshape(c.shape)
            c = nn.ConvTranspose(64, (4, 4), (2, 2))(c)
            b = block(jnp.concatenate([c, b], -1), 32)
            b = jax.image.resize(b, a.shape, "nearest")
            return nn.Conv(3, (3, 3))(block(jnp.concatenate([b, a], -1), 32))

    def loss(params: Tree, key: Array, images: Array) -> Array:
        noise = jax.random.normal(key, images.shape)
        return jnp.mean((UNet().apply(params, images + noise) - noise) ** 2)

    key, images = raw_key(rng), normal(rng, 8, 32, 32, 3)
    shapes = jax.eval_shape(UNet().init, key, images)
    return optax_step(loss, weights(rng, shapes), key, images)


def keras_application(rng: Rng, name: str, size: int, **options: Any) -> Tree:
    """A model from keras.applications, with seeded weights and unit statistics."""
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    with keras.StatelessScope(initialize_variables=False):
        build = getattr(keras.applications, name)
        model = build(weights=None, input_shape=(size, size, 3), **options)

    def value(v: Any) -> np.ndarray:
        if v.name in ("gamma", "moving_variance", "variance"):
            return np.ones(v.shape, v.dtype)
        if v.dtype != "float32":
            return np.zeros(v.shape, v.dtype)
        return weights(rng, jax.ShapeDtypeStruct(v.shape, F32))

    groups = model.trainable_variables, model.non_trainable_variables
    return model, *([value(v) for v in group] for group in groups)


@workload("networks", tol=1e-3)
def keras_efficientnet(rng: Rng, scale: str) -> Program:
    """EfficientNet-B0 on two images."""
    model, *state = keras_application(
        rng, "EfficientNetB0", 224, classifier_activation=None
    )
    images = rng.uniform(0, 255, (2, 224, 224, 3)).astype(F32)
    return lambda *args: model.stateless_call(*args)[0], (*state, images)


@workload("networks", tol=1e-4)
def pallas_attention(rng: Rng, scale: str) -> Program:
    """A blocked attention kernel in Pallas, in interpret mode."""
    from jax.experimental import pallas as pl

    def kernel(q: Any, k: Any, v: Any, out: Any) -> None:
        out[...] = jax.nn.softmax(q[...] @ k[...].T / 8) @ v[...]

    rows = pl.BlockSpec((None, 64, 64), lambda head, i: (head, i, 0))
    whole = pl.BlockSpec((None, 512, 64), lambda head, i: (head, 0, 0))
    attend = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((8, 512, 64), F32),
        grid=(8, 8),
        in_specs=[rows, whole, whole],
        out_specs=rows,
        interpret=True,
    )
    return attend, tuple(normal(rng, 8, 512, 64) for _ in range(3))

"""Libraries built on JAX give the same results on an installed Tenon as on XLA:CPU."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import optax
from flax import linen
from jaxlib import xla_client
from numpy.testing import assert_allclose
from numpyro import distributions, infer


def on_both(compute):
    """Returns what `compute` gives on Tenon, then on XLA:CPU."""

    def on(device):
        with jax.default_device(device):
            result = compute()
        assert all(leaf.devices() == {device} for leaf in jax.tree.leaves(result))
        return jax.device_get(result)

    return on(jax.devices("tenon")[0]), on(xla_client.make_cpu_client().devices()[0])


class Classifier(linen.Module):
    @linen.compact
    def __call__(self, x):
        x = linen.relu(linen.LayerNorm()(linen.Conv(8, (3, 3))(x)))
        x = linen.max_pool(x, (2, 2), (2, 2)).reshape(len(x), 16, 8)
        x = x + linen.MultiHeadDotProductAttention(num_heads=2)(x)
        x = linen.Dropout(0.1, deterministic=False)(x.reshape(len(x), -1))
        return linen.Dense(4)(x)


def test_flax_trains_with_optax():
    rng = np.random.default_rng(0)
    images = rng.standard_normal((64, 8, 8, 1), np.float32)
    labels = rng.integers(4, size=64)
    model = Classifier()
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(3e-3))

    def loss(params, key):
        logits = model.apply(params, images, rngs={"dropout": key})
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def step(params, state, key):
        value, gradient = jax.value_and_grad(loss)(params, key)
        updates, state = optimizer.update(gradient, state, params)
        return optax.apply_updates(params, updates), state, value

    def train():
        params = model.init(jax.random.key(0), images)
        state, losses = optimizer.init(params), []
        for key in jax.random.split(jax.random.key(1), 40):
            params, state, value = jax.jit(step, donate_argnums=(0, 1))(
                params, state, key
            )
            losses.append(value)
        return jnp.stack(losses)

    tenon, xla = on_both(train)
    assert tenon[-1] < tenon[0] / 2
    assert_allclose(tenon, xla, rtol=1e-3)


def test_diffrax_solves_and_differentiates_an_ode():
    def predators_and_prey(t, y, rates):
        return jnp.stack([rates[0] - rates[1] * y[1], rates[2] * y[0] - rates[3]]) * y

    def solve(rates, solver):
        return diffrax.diffeqsolve(
            diffrax.ODETerm(predators_and_prey),
            solver,
            t0=0,
            t1=10,
            dt0=0.01,
            y0=jnp.array([10.0, 5.0]),
            args=rates,
            saveat=diffrax.SaveAt(ts=jnp.linspace(0, 10, 20)),
            stepsize_controller=diffrax.PIDController(rtol=1e-9, atol=1e-9),
        ).ys

    def compute():
        rates = jnp.array([1.1, 0.4, 0.1, 0.4])
        gradient = jax.grad(lambda rates: solve(rates, diffrax.Tsit5()).sum())(rates)
        return solve(rates, diffrax.Tsit5()), solve(rates, diffrax.Kvaerno5()), gradient

    with jax.enable_x64():
        for tenon, xla in zip(*on_both(compute), strict=True):
            assert_allclose(tenon, xla, rtol=1e-6)


def test_numpyro_samples_with_nuts():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 3))
    truth = np.array([1.5, -2.0, 0.5])
    y = x @ truth + rng.normal(0, 0.3, 200)

    def regression():
        slopes = numpyro.sample("slopes", distributions.Normal(0, 5).expand([3]))
        noise = numpyro.sample("noise", distributions.HalfNormal(1))
        numpyro.sample("y", distributions.Normal(x @ slopes, noise), obs=y)

    def sample():
        kernel = infer.NUTS(regression)
        chain = infer.MCMC(kernel, num_warmup=300, num_samples=2000, progress_bar=False)
        chain.warmup(jax.random.key(0), collect_warmup=True)
        first_steps = chain.get_samples()["slopes"][:20]
        chain.run(jax.random.key(1))
        return first_steps, chain.get_samples()

    with jax.enable_x64():
        (tenon_start, tenon), (xla_start, xla) = on_both(sample)
    # A chain amplifies rounding, so only its start agrees draw by draw.
    assert_allclose(tenon_start, xla_start, rtol=1e-6)
    assert_allclose(tenon["slopes"].mean(0), truth, atol=0.1)
    for name in ("slopes", "noise"):
        spread = xla[name].std(0)
        assert_allclose(
            tenon[name].mean(0), xla[name].mean(0), atol=0.15 * spread.min()
        )
        assert_allclose(tenon[name].std(0), spread, rtol=0.15)

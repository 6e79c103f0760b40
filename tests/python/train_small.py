"""Trains a small network with JAX, and follows each step with NumPy."""

import jax
import jax.numpy as jnp
import numpy as np

RATE = 0.2


def loss(weights, x, y):
    return jnp.mean((jnp.tanh(x @ weights[0]) @ weights[1] - y) ** 2)


@jax.jit
def step(weights, x, y):
    return [
        w - RATE * g
        for w, g in zip(weights, jax.grad(loss)(weights, x, y), strict=True)
    ]


def step_by_hand(weights, x, y):
    hidden = np.tanh(x @ weights[0])
    error = 2 * (hidden @ weights[1] - y) / y.size
    inner = error @ weights[1].T * (1 - hidden**2)
    return [weights[0] - RATE * x.T @ inner, weights[1] - RATE * hidden.T @ error]


rng = np.random.default_rng(0)
x = rng.normal(size=(32, 3))
y = np.sin(x[:, :1] - x[:, 1:2] / 2)
weights = expected = [rng.normal(0, 0.5, (3, 8)), rng.normal(0, 0.5, (8, 1))]
before = loss(weights, x, y)
for _ in range(100):
    weights, expected = step(weights, x, y), step_by_hand(expected, x, y)
after = loss(weights, x, y)
print(f"{jax.devices()[0].device_kind}: the loss went from {before:.4f} to {after:.4f}")
assert after < before / 5
for actual, wanted in zip(weights, expected, strict=True):
    np.testing.assert_allclose(actual, wanted, atol=1e-4)

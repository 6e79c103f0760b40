"""Writes the sharded programs of the tests, in the form in which JAX hands them to a plugin."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"
os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.lib import _jax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

BATCH, LENGTH, WIDTH, HEADS, HIDDEN = 4, 4, 8, 2, 16


def block(weights: list[jax.Array], x: jax.Array) -> jax.Array:
    query, key, value, out, up, down = weights
    q, k, v = ((x @ w).reshape(BATCH, LENGTH, HEADS, -1) for w in (query, key, value))
    attention = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k))
    x = x + jnp.einsum("bhqk,bkhd->bqhd", attention, v).reshape(x.shape) @ out
    x = x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1)
    return x + jnp.tanh(x @ up) @ down


def train(weights: list[jax.Array], x: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
    def loss_of(weights: list[jax.Array]) -> jax.Array:
        return jnp.mean(block([w / 8 for w in weights], x / 4) ** 2)

    loss, gradients = jax.value_and_grad(loss_of)(weights)
    return loss, [w - g for w, g in zip(weights, gradients, strict=True)]


def array(mesh: Mesh, shape: tuple[int, ...], spec: P, dtype: Any = np.float32) -> Any:
    return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, spec))


def write(name: str, function: Callable[..., Any], *arguments: Any) -> None:
    text = jax.jit(function).lower(*arguments).as_text()
    artifact = _jax.mlir.serialize_portable_artifact(text, "1.13.7", True)
    Path(__file__).with_name(f"{name}.mlirbc").write_bytes(artifact)


def main() -> None:
    mesh = Mesh(np.array(jax.devices()[:4]).reshape(2, 2), ("data", "model"))
    columns, rows = P(None, "model"), P("model")
    weights = [
        array(mesh, (WIDTH, WIDTH), spec) for spec in (columns, columns, columns, rows)
    ]
    weights += [
        array(mesh, (WIDTH, HIDDEN), columns),
        array(mesh, (HIDDEN, WIDTH), rows),
    ]
    write("transformer", train, weights, array(mesh, (BATCH, LENGTH, WIDTH), P("data")))

    cube = Mesh(np.array(jax.devices()).reshape(2, 2, 2), ("x", "y", "z"))

    @jax.shard_map(in_specs=P("y"), out_specs=P(), axis_names={"y"})
    def inner(x: jax.Array) -> jax.Array:
        return jax.lax.psum(x, "y")

    @jax.shard_map(mesh=cube, in_specs=P("x"), out_specs=P("x"), axis_names={"x"})
    def outer(x: jax.Array) -> jax.Array:
        return jax.lax.ppermute(inner(x), "x", [(0, 1), (1, 0)])

    write("nested", outer, array(cube, (4, 2), P(("x", "y"), "z"), np.int32))


if __name__ == "__main__":
    main()

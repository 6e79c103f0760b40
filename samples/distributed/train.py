#!/usr/bin/env python3
"""Trains one model with the batch split over the devices of all processes.

Run it alone, or once for each process with the same --coordinator:

    train.py --coordinator 127.0.0.1:9911 --processes 2 --process 0 &
    train.py --coordinator 127.0.0.1:9911 --processes 2 --process 1
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Weights = tuple[Array, Array]

BATCH, FEATURES, HIDDEN = 64, 16, 32
LEARNING_RATE = 0.1


def loss_of(weights: Weights, x: Array, y: Array) -> Array:
    return jnp.mean((jnp.tanh(x @ weights[0]) @ weights[1] - y) ** 2)


@jax.jit
def step(weights: Weights, x: Array, y: Array) -> tuple[Weights, Array]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, x, y)
    return jax.tree.map(lambda w, g: w - LEARNING_RATE * g, weights, gradients), loss


def train(steps: int) -> None:
    mesh = Mesh(np.array(jax.devices()), ("data",))

    def place(array: np.ndarray, *axes: str) -> Array:
        """Every process makes the whole array, and keeps its own part."""
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        values = array.astype(np.float32)
        return jax.make_array_from_callback(values.shape, sharding, values.__getitem__)

    rng = np.random.default_rng(0)
    weights = (
        place(rng.normal(0, FEATURES**-0.5, (FEATURES, HIDDEN))),
        place(rng.normal(0, HIDDEN**-0.5, HIDDEN)),
    )
    for number in range(steps):
        x = rng.normal(size=(BATCH, FEATURES))
        y = np.sin(x[:, 0]) + x[:, 1]
        weights, loss = step(weights, place(x, "data"), place(y, "data"))
        print(f"step {number} loss {float(loss):.8g}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--coordinator", help="the address and port of process 0")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--process", type=int, default=0)
    parser.add_argument("--steps", type=int, default=50)
    args = parser.parse_args()
    jax.config.update("jax_platforms", "tenon")
    if args.coordinator:
        # JAX's own CPU backend starts too, but need not listen to the network.
        jax.config.update("jax_cpu_collectives_implementation", None)
        jax.distributed.initialize(
            args.coordinator,
            args.processes,
            args.process,
            cluster_detection_method="deactivate",
            coordinator_bind_address=args.coordinator,
        )
    train(args.steps)


if __name__ == "__main__":
    main()

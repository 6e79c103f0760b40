#!/usr/bin/env python3
"""Measures how long a new eager op or input length takes, and how compile time grows with a program."""

import argparse
import os
from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from workloads.peer_models import MODELS, JaxLayers

EAGER_OPS: dict[str, Callable[[Any], Any]] = {
    "x + x": lambda x: x + x,
    "exp": jnp.exp,
    "astype": lambda x: x.astype(jnp.int32),
    "transpose": jnp.transpose,
    "sum": lambda x: x.sum(1),
    "slice": lambda x: x[1:5],
}
# One step of each kind of program. Sizes or constants differ, so that few kernels can be shared.
STEPS: dict[str, Callable[[Any, int], Any]] = {
    "elementwise": lambda x, i: jnp.tanh(x) * (1 + i / 1000) + x,
    "reductions": lambda x, i: x - x.mean(i % 2, keepdims=True) * (i / 1000),
    "products": lambda x, i: jnp.tanh(x[:, : 20 + i % 40] @ x[: 20 + i % 40] + i),
}


def seconds_of(call: Callable[..., Any], *args: Any) -> float:
    start = perf_counter()
    jax.block_until_ready(call(*args))
    return perf_counter() - start


def ones(platform: str, *shape: int) -> Any:
    return jax.device_put(np.ones(shape, np.float32), jax.devices(platform)[0])


def new_length(platform: str) -> float:
    """Returns the median time to compile a transformer for a length, after a dozen others."""
    model, (batch, _, width), _ = MODELS["minilm_query"]
    nn = JaxLayers()
    jax.eval_shape(lambda x: model(nn, x), ones(platform, batch, 1, width))
    weights = jax.device_put(nn.weights, jax.devices(platform)[0])

    def forward(weights: Any, x: Any) -> Any:
        nn.weights, nn.position = weights, 0
        return model(nn, x)

    inputs = (ones(platform, batch, length, width) for length in range(9, 150, 7))
    times = [seconds_of(jax.jit(forward).lower(weights, x).compile) for x in inputs]
    return median(times[12:])


def eager(platform: str, op: Callable[[Any], Any], shapes: int) -> tuple[float, float]:
    """Returns the medians, over new shapes, of the whole first call and of compiling alone."""

    def array(rows: int) -> Any:
        return ones(platform, rows, 48)

    whole = [seconds_of(op, array(10 + i)) for i in range(shapes)]
    lowered = [jax.jit(op).lower(array(10 + shapes + i)) for i in range(shapes)]
    return median(whole), median(seconds_of(each.compile) for each in lowered)


def compile_seconds(step: Callable[[Any, int], Any], count: int, rounds: int) -> float:
    def lower(salt: int) -> jax.stages.Lowered:
        def program(x: Any) -> Any:
            for i in range(count):
                x = step(x, i)
            return x + salt

        return jax.jit(program).lower(ones("tenon", 64, 64))

    return median(seconds_of(lower(salt + 1).compile) for salt in range(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=21, help="for each eager op")
    parser.add_argument("--steps", type=int, default=100, help="of the short programs")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    os.environ["TENON_CACHE"] = "off"
    jax.config.update("jax_platforms", "cpu,tenon")

    print(
        f"{'ms':14}{'first call':>12}{'compiling':>12}{'XLA:CPU':>12}{'compiling':>12}"
    )
    for name, op in EAGER_OPS.items():
        times = [*eager("tenon", op, args.shapes), *eager("cpu", op, args.shapes)]
        print(f"{name:14}" + "".join(f"{1e3 * time:12.1f}" for time in times))

    own, peer = new_length("tenon"), new_length("cpu")
    print(f"{'new length':14}{1e3 * own:24.1f}{1e3 * peer:24.1f}")

    counts = args.steps, 10 * args.steps
    print(f"\n{'ms for steps':14}{counts[0]:12}{counts[1]:12}{'ratio':>12}")
    for name, step in STEPS.items():
        short, long = (compile_seconds(step, count, args.rounds) for count in counts)
        print(f"{name:14}{1e3 * short:12.0f}{1e3 * long:12.0f}{long / short:12.1f}")


if __name__ == "__main__":
    main()

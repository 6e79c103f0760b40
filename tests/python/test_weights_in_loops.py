"""A loop reads narrow weights where they lie, and holds no widened copy of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

BF16 = jnp.bfloat16
WIDTH = 1024
LEVELS = np.linspace(-1, 1, 16, dtype=np.float32)

# The type of the weights, and a layer of the state, the weights and their scales.
LAYERS = {
    "bf16": (BF16, lambda x, w, _: x @ w),
    "transposed f16": (np.float16, lambda x, w, _: x @ w.T.astype(x.dtype)),
    "bf16 with scales": (BF16, lambda x, w, s: x @ (w * s).T),
    "f8": (jnp.float8_e4m3fn, lambda x, w, s: x @ (w.astype(BF16) * s)),
    "int8 with scales": (np.int8, lambda x, w, s: x @ (w.T.astype(BF16) * s)),
    "int8 with offsets": (np.int8, lambda x, w, s: x @ ((w - 3).astype(BF16) / s)),
    "int8 product": (np.int8, lambda x, w, s: (x.astype(np.int8) @ w) * s),
    "int4 in groups": (
        jnp.int4,
        lambda x, w, s: (
            x @ (w.astype(BF16).reshape(WIDTH, -1, 32) * s[:32, None]).reshape(w.shape)
        ),
    ),
    "packed nibbles": (
        np.uint8,
        lambda x, w, s: x @ ((w & 15).astype(BF16) * s) + x @ (w >> 4).astype(BF16),
    ),
    "a table of levels": (np.uint8, lambda x, w, _: x @ jnp.asarray(LEVELS, BF16)[w]),
}


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("name", LAYERS)
def test_no_temporary_is_as_large_as_a_matrix(name, batch):
    dtype, layer = LAYERS[name]

    def decode(state, weights, scales):
        def step(_, state):
            for w in weights:
                state = jnp.tanh(layer(state, w, scales))
            return state

        return lax.fori_loop(0, 20, step, state)

    compiled = (
        jax.jit(decode)
        .lower(
            jax.ShapeDtypeStruct((batch, WIDTH), BF16),
            [jax.ShapeDtypeStruct((WIDTH, WIDTH), dtype)] * 3,
            jax.ShapeDtypeStruct((WIDTH,), BF16),
        )
        .compile()
    )
    assert compiled.memory_analysis().temp_size_in_bytes < WIDTH * WIDTH / 4

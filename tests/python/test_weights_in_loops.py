"""A loop reads narrow weights where they lie, and stores only what is slow to redo."""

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


def compile_decoder(layer, dtype, batch=1, depth=3, width=WIDTH, **options):
    def decode(state, weights, scales):
        def step(_, state):
            for w in weights:
                state = jnp.tanh(layer(state, w, scales))
            return state

        return lax.fori_loop(0, 20, step, state)

    return (
        jax.jit(decode, compiler_options=options)
        .lower(
            jax.ShapeDtypeStruct((batch, width), BF16),
            [jax.ShapeDtypeStruct((width, width), dtype)] * depth,
            jax.ShapeDtypeStruct((width,), BF16),
        )
        .compile()
    )


def temporary_bytes(compiled):
    return compiled.memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("name", LAYERS)
def test_no_temporary_is_as_large_as_a_matrix(name, batch):
    dtype, layer = LAYERS[name]
    assert temporary_bytes(compile_decoder(layer, dtype, batch)) < WIDTH * WIDTH / 4


def in_a_loop(x, w, _):
    return lax.fori_loop(0, 3, lambda _, x: (x @ w).astype(BF16), x)


def in_a_branch(x, w, _):
    return lax.cond(x[0, 0] > 0, lambda: (x @ w).astype(BF16), lambda: x)


def widened_for(layer):
    return lambda x, w, s: layer(x, w.astype(np.float32), s)


def solve(x, w, _):
    return lax.linalg.triangular_solve(w, x.astype(w.dtype)).astype(BF16)


@pytest.mark.parametrize("layer", [in_a_loop, in_a_branch])
def test_control_flow_reads_narrow_weights_too(layer):
    assert temporary_bytes(compile_decoder(layer, BF16)) < WIDTH * WIDTH / 4


@pytest.mark.parametrize("width", [256, WIDTH])
@pytest.mark.parametrize(
    "layer", [in_a_loop, widened_for(in_a_loop), widened_for(in_a_branch)]
)
def test_the_copies_of_many_layers_are_not_all_held(layer, width):
    compiled = compile_decoder(layer, BF16, depth=12, width=width)
    assert temporary_bytes(compiled) < 4 * 4 * width * width


@pytest.mark.parametrize("layer", [in_a_loop, in_a_branch, solve])
def test_a_copy_that_must_be_stored_is_made_once(layer, tmp_path):
    compile_decoder(widened_for(layer), BF16, depth=1, tenon_dump=str(tmp_path))
    (graph,) = tmp_path.rglob("*-optimize-loops.mlir")
    _, loop = graph.read_text().split("stablehlo.while", 1)
    assert f"{WIDTH}x{WIDTH}xf32" in loop
    assert f"{WIDTH}x{WIDTH}xbf16" not in loop


@pytest.mark.parametrize(
    ("dtype", "layer", "stored_type"),
    [
        (BF16, lambda x, w, _: x * w.T.astype(np.float32), BF16),
        (BF16, lambda x, w, _: x * w.astype(np.float32).T, np.float32),
        (bool, lambda x, w, _: x * w.T, bool),
        (BF16, lambda x, w, _: x + x[:1] @ jnp.exp(w.astype(np.float32)), np.float32),
        (np.int8, lambda x, w, _: x / jnp.sqrt(w.astype(np.float32)), np.float32),
    ],
)
def test_what_is_slow_to_redo_is_stored(dtype, layer, stored_type):
    compiled = compile_decoder(
        lambda *inputs: layer(*inputs).astype(BF16), dtype, batch=WIDTH, depth=1
    )
    assert temporary_bytes(compiled) // WIDTH**2 == np.dtype(stored_type).itemsize

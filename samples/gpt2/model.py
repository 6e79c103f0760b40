"""GPT-2 in plain JAX, with greedy decoding over a key-value cache."""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

BLOCK = 32  # So many inputs of a quantised matrix share a scale.

# By their names in the checkpoint. A quantised matrix is [output, block, input] instead, under
# NAME.values, and has NAME.scales.
Weights = dict[str, Array]
Cache = tuple[Array, Array]  # Keys and values, each [head, position, feature].


@dataclass(frozen=True)
class Config:
    layers: int
    heads: int
    epsilon: float


def quantize(weights: dict[str, np.ndarray], bits: int) -> dict[str, np.ndarray]:
    """Rounds the matrices to 8 or 4 bits. The embedding, which suffers most, keeps 8."""
    rounded = {}
    for name, array in weights.items():
        layer, is_embedding = name.removesuffix(".weight"), name == "wte.weight"
        if not is_embedding and not (name.startswith("h.") and array.ndim == 2):
            rounded[name] = array
            continue
        dtype, most = (jnp.int8, 127) if bits == 8 or is_embedding else (jnp.int4, 7)
        matrix = array if is_embedding else array.T
        blocks = matrix.reshape(len(matrix), -1, BLOCK)
        largest = np.abs(blocks).max(-1, keepdims=True)
        scales = np.where(largest > 0, largest / most, 1)
        rounded[f"{layer}.values"] = (
            np.round(blocks / scales).astype(np.int8).astype(dtype)
        )
        rounded[f"{layer}.scales"] = scales.astype(np.float16)
    return rounded


def _widen(values: Array, scales: Array) -> Array:
    blocks = values.astype(jnp.float32) * scales.astype(jnp.float32)
    return blocks.reshape(len(values), -1)


def _embed(w: Weights, tokens: Array | slice = np.s_[:]) -> Array:
    if "wte.values" in w:
        return _widen(w["wte.values"][tokens], w["wte.scales"][tokens])
    return w["wte.weight"][tokens]


def _normalize(w: Weights, name: str, x: Array, config: Config) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    scale = lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + config.epsilon)
    return centred * scale * w[f"{name}.weight"] + w[f"{name}.bias"]


def _project(w: Weights, name: str, x: Array) -> Array:
    if f"{name}.values" in w:
        matrix = _widen(w[f"{name}.values"], w[f"{name}.scales"]).T
    else:
        matrix = w[f"{name}.weight"]
    return x @ matrix + w[f"{name}.bias"]


def _attend(
    w: Weights, name: str, x: Array, cache: Cache, start: Array
) -> tuple[Array, Cache]:
    heads, length, width = cache[0].shape
    packed = _project(w, f"{name}.c_attn", x).reshape(len(x), 3, heads, width)
    queries, new_keys, new_values = packed.transpose(1, 2, 0, 3)
    keys = lax.dynamic_update_slice_in_dim(cache[0], new_keys, start, axis=1)
    values = lax.dynamic_update_slice_in_dim(cache[1], new_values, start, axis=1)
    scores = jnp.einsum("hqf,hkf->hqk", queries, keys) * width**-0.5
    visible = jnp.arange(length) <= start + jnp.arange(len(x))[:, None]
    shares = jax.nn.softmax(jnp.where(visible, scores, -jnp.inf))
    mixed = jnp.einsum("hqk,hkf->qhf", shares, values).reshape(x.shape)
    return _project(w, f"{name}.c_proj", mixed), (keys, values)


def _next_token(
    w: Weights, tokens: Array, caches: list[Cache], start: Array, config: Config
) -> tuple[Array, list[Cache]]:
    """Reads the tokens at positions from `start`, and picks the likeliest one to follow."""
    x = _embed(w, tokens) + lax.dynamic_slice_in_dim(
        w["wpe.weight"], start, len(tokens)
    )
    updated = []
    for i, cache in enumerate(caches):
        normal = _normalize(w, f"h.{i}.ln_1", x, config)
        attended, cache = _attend(w, f"h.{i}.attn", normal, cache, start)
        updated.append(cache)
        x += attended
        hidden = _project(w, f"h.{i}.mlp.c_fc", _normalize(w, f"h.{i}.ln_2", x, config))
        x += _project(w, f"h.{i}.mlp.c_proj", jax.nn.gelu(hidden))
    logits = _embed(w) @ _normalize(w, "ln_f", x[-1], config)
    return logits.argmax(), updated


@functools.partial(jax.jit, static_argnames=("count", "config"))
def generate(w: Weights, prompt: Array, count: int, config: Config) -> Array:
    """Returns the `count` tokens that follow the prompt."""
    width = w["wpe.weight"].shape[1] // config.heads
    empty = jnp.zeros((config.heads, len(prompt) + count, width))
    first, caches = _next_token(
        w, prompt, [(empty, empty)] * config.layers, jnp.int32(0), config
    )

    State = tuple[Array, list[Cache]]

    def advance(state: State, position: Array) -> tuple[State, Array]:
        token, caches = _next_token(w, state[0][None], state[1], position, config)
        return (token, caches), token

    _, rest = lax.scan(advance, (first, caches), len(prompt) + jnp.arange(count - 1))
    return jnp.concatenate([first[None], rest])

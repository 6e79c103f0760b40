#!/usr/bin/env python3
"""Continues a prompt with GPT-2, in JAX on Tenon. Needs the packages in requirements.txt."""

import argparse
import json
import time
from pathlib import Path

import jax
import numpy as np
from huggingface_hub import snapshot_download
from model import Config, generate, quantize
from safetensors.numpy import load_file
from tokenizers import Tokenizer

FILES = ["config.json", "model.safetensors", "tokenizer.json"]


def run(
    platform: str,
    weights: dict[str, np.ndarray],
    prompt: list[int],
    count: int,
    config: Config,
) -> list[int]:
    arguments = jax.device_put(
        (weights, np.array(prompt, np.int32)), jax.devices(platform)[0]
    )
    lowered = generate.lower(*jax.block_until_ready(arguments), count, config)
    before = time.perf_counter()
    compiled = lowered.compile()
    between = time.perf_counter()
    tokens: list[int] = compiled(*arguments).tolist()
    rate = count / (time.perf_counter() - between)
    print(
        f"{platform}: compiled in {between - before:.2f} s, {rate:.1f} tokens a second"
    )
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="A mortise and tenon joint is")
    parser.add_argument("--tokens", type=int, default=40, help="how many to generate")
    parser.add_argument(
        "--model",
        default="openai-community/gpt2",
        help="a name on Hugging Face, or a folder",
    )
    parser.add_argument(
        "--bits", type=int, choices=[32, 8, 4], default=32, help="of each weight"
    )
    parser.add_argument(
        "--check", action="store_true", help="compare the tokens with XLA:CPU's"
    )
    args = parser.parse_args()
    jax.config.update("jax_platforms", "cpu,tenon")

    folder = Path(args.model)
    if not folder.is_dir():
        folder = Path(snapshot_download(args.model, allow_patterns=FILES))
    settings = json.loads((folder / "config.json").read_bytes())
    config = Config(
        settings["n_layer"], settings["n_head"], settings["layer_norm_epsilon"]
    )
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    prompt = tokenizer.encode(args.prompt).ids or [settings["bos_token_id"]]
    room = settings["n_positions"] - len(prompt)
    if not 1 <= args.tokens <= room:
        parser.error(
            f"--tokens must be at least 1, and the prompt leaves room for {max(room, 0)}"
        )
    stored = load_file(folder / "model.safetensors")
    weights = {
        name.removeprefix("transformer."): array for name, array in stored.items()
    }
    if args.bits < 32:
        weights = quantize(weights, args.bits)

    tokens = run("tenon", weights, prompt, args.tokens, config)
    print(tokenizer.decode(prompt + tokens))
    if args.check:
        expected = run("cpu", weights, prompt, args.tokens, config)
        if tokens != expected:
            raise SystemExit(
                f"XLA:CPU gives other tokens: {tokenizer.decode(prompt + expected)}"
            )
        print(f"All {len(tokens)} tokens equal XLA:CPU's.")


if __name__ == "__main__":
    main()

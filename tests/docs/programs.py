from pathlib import Path

import jax
import numpy as np
import pytest
import tenon

names = {"f": lambda x: 2 * x, "jax": jax, "np": np, "tenon": tenon}
exec(Path("shape-polymorphism.inc").read_text(), names)  # noqa: S102
assert names["run"](np.ones((1, 3), np.float32))[0].tolist() == [[2, 2, 2]]

FAULTS = [
    "  %z = stablehlo.floor %y : tensor<f32>",
    '  %z = stablehlo.not %x : tensor<f32> loc("model.py":12:8)',
]
messages = Path("errors.inc").read_text().splitlines()
for fault, message in zip(FAULTS, messages, strict=True):
    Path("model.mlir").write_text(
        f"func.func @main(%x: tensor<f32>) -> tensor<f32> {{\n{fault}\n"
        "  return %z : tensor<f32> }"
    )
    with pytest.raises(tenon.Error) as raised:
        tenon.compile(Path("model.mlir"))
    assert raised.value.message == message, raised.value.message

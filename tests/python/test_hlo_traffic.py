"""benchmarks/gpu_traffic.py is fair only if both compilers' bytes follow one rule."""

import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
from jax import lax

COUNTER = runpy.run_path(
    str(Path(__file__).parents[2] / "benchmarks" / "hlo_traffic.py")
)
ROW = 4096 * 4


def hlo(body):
    """A module whose loop runs one fusion of `body` five times."""
    return f"""
%fused (x: f32[64,4096], at: s32[]) -> f32[1] {{
  %x = f32[64,4096]{{1,0}} parameter(0)
  %at = s32[] parameter(1)
{body}
}}
%body (state: (f32[64,4096], s32[])) -> (f32[64,4096], s32[]) {{
  %fusion = f32[1] fusion(%x, %at), kind=kLoop, calls=%fused
}}
ENTRY %main () -> f32[] {{
  %loop = (f32[64,4096], s32[]) while(%state), body=%body, backend_config={{"known_trip_count":{{"n":"5"}}}}
}}"""


@pytest.mark.parametrize(
    "function, body, rows",
    [
        (lambda x, at: x * x, "  ROOT %y = f32[64,4096] multiply(%x, %x)", 128),
        (
            lambda x, at: lax.dynamic_slice_in_dim(lax.exp(x), at, 8),
            (
                "  %e = f32[64,4096] exponential(%x)\n"
                "  ROOT %y = f32[8,4096] dynamic-slice(%e, %at, %at)"
            ),
            16,
        ),
        (
            lambda x, at: lax.dynamic_update_slice_in_dim(
                x, lax.full((8, 4096), 1.0), at, 0
            ),
            (
                "  %u = f32[8,4096] broadcast(%at)\n"
                "  ROOT %y = f32[64,4096] dynamic-update-slice(%x, %u, %at, %at)"
            ),
            8,
        ),
        (lambda x, at: x.sum(0), "  ROOT %y = f32[4096] reduce(%x, %at)", 65),
    ],
)
def test_both_sides_count_alike(function, body, rows):
    x = jax.ShapeDtypeStruct((64, 4096), np.float32)
    donated = (0,) if "update" in body else ()
    compiled = (
        jax.jit(function, donate_argnums=donated).lower(x, np.uint32(0)).compile()
    )
    assert compiled.cost_analysis()["bytes accessed"] // ROW == rows
    [(_, calls, moved)] = COUNTER["launches_of"](hlo(body))
    assert (calls, moved // ROW) == (5, rows)

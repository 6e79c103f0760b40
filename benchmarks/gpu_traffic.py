#!/usr/bin/env python3
"""Compiles the workloads at scale `gpu` for an H100, with Tenon and with XLA:GPU.

It needs no GPU, only XLA's compiler: `pip install jax-cuda13-pjrt jax-cuda13-plugin`.
For each side it prints the bytes that one run moves, its temporaries and its launches,
by the rule of hlo_traffic.py. A ratio is Tenon's figure over XLA's, so below 1 is better.
Exits with 1 if one for bytes or temporaries is above the maximum.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from hlo_traffic import launches_of
from jax.experimental import topologies
from workloads.compare import add_selection_options, select

# An H100 SXM, in the text form of XLA's GpuTargetConfigProto.
H100 = """
platform_name: "CUDA" device_description_str: "H100" dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 l2_cache_size: 52428800
  device_memory_size: 85000000000 memory_bandwidth: 3350000000000
  driver_version: "13.0.0" runtime_version: "13.0.0" dnn_version: "9.10.0"
  compile_time_toolkit_version: "13.0.0" cub_version: "3.1.2"
}"""
# Tuning would need a device, so XLA's choice among kernels for a product is its default.
XLA_FLAGS = "--xla_gpu_autotune_level=0"


@dataclass
class Figures:
    moved: float
    temporaries: int
    launches: float


class Zeros:
    """Takes the place of NumPy's generator, since only the arguments' shapes matter."""

    def standard_normal(self, size: Any, dtype: Any = float) -> np.ndarray:
        return np.zeros(size, dtype)

    random = standard_normal

    def integers(self, high: int, size: Any, dtype: Any) -> np.ndarray:
        return np.zeros(size, dtype)


def export(workload: Any, folder: Path) -> None:
    """Writes the program as JAX gives it to Tenon, and what XLA:GPU makes of it."""
    jax.config.update("jax_enable_x64", workload.x64)
    function, arrays = workload.builder(Zeros(), "gpu")
    topology = topologies.get_topology_desc(
        "h100", "cuda", target_config=H100, topology="1x1x1"
    )
    jitted = jax.jit(function, donate_argnums=(0,) if workload.donate else ())

    def trace(**placement: Any) -> Any:
        def describe(array: np.ndarray) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(array.shape, array.dtype, **placement)

        return jitted.trace(*jax.tree.map(describe, arrays))

    on_gpu = jax.sharding.SingleDeviceSharding(topology.devices[0])
    compiled = trace(sharding=on_gpu).lower().compile()
    folder.mkdir(parents=True, exist_ok=True)
    lowered = trace().lower(lowering_platforms=("tenon",))
    (folder / "program.mlir").write_text(lowered.as_text())
    (folder / "xla.hlo").write_text(compiled.as_text())
    temporaries = compiled.memory_analysis().temp_size_in_bytes
    (folder / "xla_temporaries.txt").write_text(f"{temporaries}\n")


def xla_figures(folder: Path) -> Figures:
    launches = launches_of((folder / "xla.hlo").read_text())
    return Figures(
        sum(calls * moved for _, calls, moved in launches),
        int((folder / "xla_temporaries.txt").read_text()),
        sum(calls for _, calls, _ in launches),
    )


def tenon_figures(folder: Path) -> Figures:
    # JAX's default precision allows TF32.
    options = "--plugin", "cuda", "--target", "sm_90", "--allow-tf32", "--json"
    command = [sys.executable, "-m", "tenon", "explain", str(folder / "program.mlir")]
    report = json.loads(subprocess.check_output([*command, *options]))
    return Figures(
        sum(kernel["bytes"] for kernel in report["kernels"]),
        report["temporary_bytes"],
        sum(kernel["calls"] for kernel in report["kernels"]),
    )


def ratio(ours: float, theirs: float) -> float:
    """A difference of under a megabyte is no difference at these sizes."""
    return 1 if abs(ours - theirs) < 1e6 else ours / theirs if theirs else np.inf


def report(name: str, ours: Figures, theirs: Figures, maximum: float) -> bool:
    moved = ratio(ours.moved, theirs.moved)
    temporaries = ratio(ours.temporaries, theirs.temporaries)
    passed = max(moved, temporaries) <= maximum
    print(
        f"{name:18}{ours.moved / 1e9:10.2f}{theirs.moved / 1e9:10.2f}{moved:7.2f}"
        f"{ours.temporaries / 1e6:12.1f}{theirs.temporaries / 1e6:10.1f}{temporaries:7.2f}"
        f"{ours.launches:10.0f}{theirs.launches:8.0f}{ours.launches / theirs.launches:7.2f}"
        + ("" if passed else f"  above {maximum}"),
        flush=True,
    )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection_options(parser)
    option = parser.add_argument
    option(
        "--keep", type=Path, metavar="DIR", help="for the programs, to use them again"
    )
    option("--max-ratio", type=float, default=1.1)
    args = parser.parse_args()
    os.environ["XLA_FLAGS"] = f"{XLA_FLAGS} {os.environ.get('XLA_FLAGS', '')}"
    jax.config.update("jax_platforms", "tenon")

    print(
        f"{'':18}{'GB moved':>10}{'XLA':>10}{'ratio':>7}{'temp. MB':>12}{'XLA':>10}"
        f"{'ratio':>7}{'launches':>10}{'XLA':>8}{'ratio':>7}"
    )
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        for name, workload in select(parser, args).items():
            folder = (args.keep or Path(scratch)) / name
            if not (folder / "xla_temporaries.txt").exists():
                export(workload, folder)
            passed &= report(
                name, tenon_figures(folder), xla_figures(folder), args.max_ratio
            )
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

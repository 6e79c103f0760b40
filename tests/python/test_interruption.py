"""The command, stopped while it works."""

import signal
import subprocess
import sys

import numpy as np

COMMAND = [sys.executable, "-m", "tenon"]
AS_IN_A_TERMINAL = ["env", "--default-signal=INT"]
ENDLESS = """
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %r = stablehlo.while(%y = %x) : tensor<f32> cond {
    %more = stablehlo.is_finite %y : (tensor<f32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %z = stablehlo.sine %y : tensor<f32>
    stablehlo.return %z : tensor<f32>
  }
  return %r : tensor<f32>
}"""
LARGE = """
func.func @main() -> tensor<100000xi32> {
  %r = stablehlo.iota dim = 0 : tensor<100000xi32>
  return %r : tensor<100000xi32>
}"""


def test_ctrl_c_stops_a_kernel_that_never_ends(tmp_path):
    (tmp_path / "endless.mlir").write_text(ENDLESS)
    process = subprocess.Popen(
        [
            *AS_IN_A_TERMINAL,
            *COMMAND,
            "run",
            "endless.mlir",
            "--random",
            "--out",
            "out",
        ],
        cwd=tmp_path,
    )
    try:
        # The folder is made just before the run.
        while not (tmp_path / "out").exists():
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT
    finally:
        process.kill()
    assert not list((tmp_path / "out").iterdir())


def test_a_write_that_is_cut_short_leaves_the_earlier_file(tmp_path):
    (tmp_path / "large.mlir").write_text(LARGE)
    np.save(tmp_path / "result0.npy", [1, 2])
    outcome = subprocess.run(
        ["prlimit", "--fsize=9000", *COMMAND, "run", "large.mlir", "--out", "."],
        cwd=tmp_path,
        check=False,
    )
    assert outcome.returncode != 0
    assert np.load(tmp_path / "result0.npy").tolist() == [1, 2]


def test_results_of_an_earlier_run_go_unless_they_are_arguments(tmp_path):
    (tmp_path / "endless.mlir").write_text(ENDLESS)
    others = ["result01.npy", "result2.npy", "results.npy"]
    for name in ["result0.npy", "result1.npy", "result10.npy", *others]:
        np.save(tmp_path / name, np.float32(np.inf))
    command = [*COMMAND, "run", "endless.mlir", "result2.npy", "--out", tmp_path]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert sorted(path.name for path in tmp_path.glob("*.npy")) == [
        "result0.npy",
        *others,
    ]

"""Two processes on 127.0.0.1 that train one model through jax.distributed."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import tenon
from numpy.testing import assert_allclose

SAMPLE = Path(__file__).parents[2] / "samples/distributed/train.py"

pytestmark = pytest.mark.skipif(
    not (Path(tenon.pjrt_library()).parent / "tenon/libtenon_gloo.so").exists(),
    reason="Tenon was built without Gloo",
)


@contextlib.contextmanager
def training(*arguments):
    settings = {
        "TENON_GLOO_ADDRESS": "127.0.0.1",
        "TENON_TIMEOUT_MS": "120000",
    }
    direct = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    with subprocess.Popen(
        [sys.executable, SAMPLE, *map(str, arguments)],
        env=direct | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def two_processes(steps):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    shared = ("--coordinator", address, "--steps", steps, "--process")
    with training(*shared, 0) as first, training(*shared, 1) as second:
        yield first, second


def losses(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0, output
    lines = [line for line in output.splitlines() if line.startswith("step")]
    return [float(line.split()[-1]) for line in lines]


def test_two_processes_match_one():
    with training("--steps", 20) as alone:
        expected = losses(alone)
    assert expected[-1] < expected[0] / 2
    with two_processes(20) as processes:
        first, second = map(losses, processes)
    assert first == second
    assert_allclose(first, expected, rtol=1e-4)


def test_killing_one_gives_the_other_an_error():
    with two_processes(10**9) as (survivor, victim):
        assert any(line.startswith("step 3") for line in victim.stdout)
        victim.kill()
        error = next(line for line in survivor.stdout if "JaxRuntimeError" in line)
    assert "all_reduce" in error
    assert "of process 1" in error


def train_without_a_network(gloo_address):
    """In namespaces that have only loopback, on a host whose name leads elsewhere."""
    isolated = ["unshare", "-Urnupf", "--kill-child", "sh", "-c"]
    setup = "ip link set lo up && hostname 192.0.2.1"
    if subprocess.run([*isolated, setup], check=False).returncode != 0:
        pytest.skip("namespaces cannot be made here")
    train = '"$0" "$1" --coordinator 127.0.0.1:9911 --steps 1 --process'
    direct = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    return subprocess.run(
        [*isolated, f"{setup}; {train} 1 & {train} 0; wait", sys.executable, SAMPLE],
        env=direct | {"TENON_GLOO_ADDRESS": gloo_address},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def test_processes_on_one_machine_need_only_loopback():
    outcome = train_without_a_network("")
    assert outcome.stdout.count("step 0 loss") == 2, outcome.stderr


def test_an_error_in_the_address_names_the_option():
    errors = train_without_a_network("192.0.2.7").stderr
    assert "cannot listen on '192.0.2.7'; set the option gloo_address" in errors

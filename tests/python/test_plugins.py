"""How a vendor's plugin is found, and that JAX trains on it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tenon

SAMPLE = tenon.prefix() / "lib" / "tenon" / "libtenon_plugin_sample.so"
CLIENTS = {
    "command": ["-m", "tenon", "run", "--plugin", "acme", "empty.mlir"],
    "module": ["-c", "import tenon; assert tenon.devices()[0].plugin == 'acme'"],
    "jax": ["-c", "import jax; assert 'Sample' in jax.devices()[0].device_kind"],
}


def python(folder, *arguments, site=None, **variables):
    (folder / "empty.mlir").write_text("func.func @main() { return }")
    path = [str(entry) for entry in (site, os.environ.get("PYTHONPATH")) if entry]
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env={
            **os.environ,
            "TENON_PLUGIN": "acme",
            "PYTHONPATH": os.pathsep.join(path),
            **variables,
        },
        capture_output=True,
        text=True,
        check=False,
    )


def add_plugin(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return shutil.copy(SAMPLE, folder / "libtenon_plugin_acme.so")


def add_distribution(site):
    """Leaves what pip leaves of a vendor's wheel."""
    library = add_plugin(site / "acme" / "native")
    (site / "acme" / "__init__.py").write_text("raise SystemExit('imported')")
    about = site / "acme-1.0.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[tenon.plugins]\nacme = acme.native\n")
    return library


@pytest.mark.parametrize("client", CLIENTS)
def test_an_installed_wheel_is_found(tmp_path, client):
    add_distribution(tmp_path / "site")
    run = python(tmp_path, *CLIENTS[client], site=tmp_path / "site")
    assert run.returncode == 0, run.stderr


def test_the_variable_comes_before_wheels(tmp_path):
    in_wheel = add_distribution(tmp_path / "site")
    own = add_plugin(tmp_path / "own")
    run = python(
        tmp_path,
        *["-m", "tenon", "devices"],
        site=tmp_path / "site",
        TENON_PLUGIN_PATH=str(own.parent),
    )
    assert str(in_wheel) in run.stdout
    assert f"{own} comes first" in run.stdout


@pytest.mark.parametrize("client", ["command", "module"])
def test_the_working_directory_is_never_searched(tmp_path, client):
    add_distribution(tmp_path)
    add_plugin(tmp_path)
    run = python(tmp_path, *CLIENTS[client], TENON_PLUGIN_PATH=":.:acme/native:")
    assert 'no plugin named "acme"' in run.stderr


def test_jax_trains_on_a_plugin_given_by_path(tmp_path):
    script = Path(__file__).with_name("train_small.py")
    run = python(tmp_path, script, TENON_PLUGIN=str(add_plugin(tmp_path / "own")))
    assert run.returncode == 0, run.stderr
    assert "Sample interpreter" in run.stdout

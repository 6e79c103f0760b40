"""The manual's blocks, and commands of shell blocks, that test_manual.py does not run."""

from typing import NamedTuple


class Exemption(NamedTuple):
    page: str
    start: str  # How the block or the command begins.
    reason: str
    place: str  # The file that covers it instead, with any arguments.


INSTALLS = "builds Tenon again, and needs the network"
SLOW = "takes minutes"
RELEASE = "scripts/release-check"

_TABLE = [
    ("README", "scripts/demo", INSTALLS, f"{RELEASE} debian"),
    ("README", "scripts/test", "runs these tests", f"{RELEASE} debian"),
    ("README", "pip install", INSTALLS, f"{RELEASE} wheel"),
    ("architecture", "text, bytecode", "is a diagram", ""),
    ("architecture", 21 * " " + "┌─ JIT", "is a diagram", ""),
    ("architecture", "for each head", "is a diagram", ""),
    ("architecture", "for each block", "is a diagram", ""),
    ("architecture", "caller A", "is a diagram", ""),
    ("architecture", "sequencer", "is a diagram", ""),
    ("architecture", "device 0", "is a diagram", ""),
    ("jax", "pip install", INSTALLS, f"{RELEASE} wheel"),
    ("numerics", "TENON_TEST_MATH_SAMPLES=", SLOW, f"{RELEASE} math"),
    ("performance", "scripts/demo", INSTALLS, f"{RELEASE} debian"),
    ("performance", "python benchmarks/workloads/", SLOW, f"{RELEASE} workloads"),
    ("performance", "python benchmarks/chart.py", "rewrites the page's own chart", ""),
    ("plugins", "[project.entry-points", "is part of a wheel", f"{RELEASE} vendor"),
    ("python", "bash -c 'source scripts/setup.sh", "installs packages", "scripts/test"),
    ("tensorflow", "import tensorflow", "needs TensorFlow", f"{RELEASE} tensorflow"),
    ("testing", "TENON_TEST_SEED=", SLOW, f"{RELEASE} graphs"),
    ("testing", "build/bin/tenon conform FOLDER", "needs outside files", ".ci/run"),
    ("testing", "scripts/gpu-bundle", SLOW, f"{RELEASE} bundle"),
    ("testing", "python3 -m tarfile", "needs the bundle", f"{RELEASE} bundle"),
    ("testing", "tenon-gpu/run", "needs the bundle", f"{RELEASE} bundle"),
    ("testing", "JAX_PLATFORMS=", "needs JAX's sources, so it is run by hand", ""),
]
NOT_RUN = [Exemption(*row) for row in _TABLE]

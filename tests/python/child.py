"""Runs a script in a Python process of its own."""

import os
import subprocess
import sys


def run_script(source, *, before=(), timeout=300, **environment):
    """Expects it to succeed. `before` is a command that starts Python, such as `prlimit`."""
    outcome = subprocess.run(
        [*before, sys.executable, "-c", source],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert outcome.returncode == 0, outcome.stderr
    return outcome

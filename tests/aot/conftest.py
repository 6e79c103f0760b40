"""Has JAX lower programs for Tenon, and keeps the tests from the user's settings."""

import os

for name in [name for name in os.environ if name.startswith(("TENON_", "JAX_"))]:
    del os.environ[name]
os.environ.update(JAX_PLATFORMS="tenon", TENON_CACHE="off")

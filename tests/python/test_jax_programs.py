"""Compiled programs: what they report, their options, exports and errors."""

import inspect
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tenon
from jax import export
from jax.experimental import serialize_executable
from numpy.testing import assert_allclose, assert_array_equal

A = np.arange(32 * 16, dtype=np.float32).reshape(32, 16) % 5


@jax.jit
def gram(a):
    return a @ a.T


def test_text_and_analyses():
    compiled = gram.lower(A).compile()
    assert re.search(r"f32\[32,32\].* dot\(", compiled.as_text())
    assert compiled.cost_analysis()["flops"] == 2 * 32 * 32 * 16
    memory = compiled.memory_analysis()
    assert (memory.argument_size_in_bytes, memory.output_size_in_bytes) == (
        A.nbytes,
        4096,
    )
    assert memory.generated_code_size_in_bytes > 0
    least = A.nbytes + 4096
    for name in (
        "total_allocation_bytes",
        "peak_unpadded_heap_bytes",
        "indefinite_allocations",
    ):
        assert (
            least <= getattr(memory, name, least) <= least + memory.temp_size_in_bytes
        )
    donating = jax.jit(jnp.negative, donate_argnums=0).lower(A).compile()
    assert donating.memory_analysis().alias_size_in_bytes == A.nbytes


def test_compiler_options(tmp_path):
    options = {"tenon_dump": str(tmp_path), "tenon_verify_passes": True}
    compiled = gram.lower(A).compile(options | {"xla_embed_ir_in_executable": True})
    assert_array_equal(compiled(A), A @ A.T)
    assert (tmp_path / "plan.txt").exists()
    with pytest.raises(
        jax.errors.JaxRuntimeError, match="no compiler option tenon_fast"
    ):
        gram.lower(A).compile({"tenon_fast": True})


def test_serialized_executables():
    saved = serialize_executable.serialize(gram.lower(A).compile())
    loaded = serialize_executable.deserialize_and_load(
        *saved, execution_devices=jax.devices()[:1]
    )
    assert_array_equal(loaded(A), A @ A.T)


@pytest.mark.parametrize("platforms", [["tenon"], ["cpu", "tenon"]])
def test_exported_programs(platforms):
    exported = export.export(gram, platforms=platforms)(A)
    assert_array_equal(exported.call(A), A @ A.T)


def test_a_program_exported_for_another_platform():
    unchecked = [export.DisabledSafetyCheck.platform()]
    exported = export.export(gram, platforms=["cpu"], disabled_checks=unchecked)(A)
    assert_array_equal(exported.call(A), A @ A.T)
    assert_array_equal(tenon.compile(exported.mlir_module_serialized)(A)[0], A @ A.T)


def test_a_program_exported_for_any_batch_size():
    batch = jax.ShapeDtypeStruct(export.symbolic_shape("n, 16"), np.float32)
    exported = export.export(gram)(batch)
    for rows in (1, 7):
        assert_array_equal(exported.call(A[:rows]), A[:rows] @ A[:rows].T)


def test_ops_that_newer_versions_of_stablehlo_add():
    x = np.float32([0.5, 3, 10])
    assert_allclose(jnp.exp2(x), np.exp2(x), rtol=1e-6)
    assert_allclose(jnp.log2(x), np.log2(x), rtol=1e-6)
    if hasattr(jax.lax, "fma"):
        near_one = np.float32(1 + 2**-13)
        assert jax.lax.fma(near_one, near_one, np.float32(-1)) == 2**-12 + 2**-26


def test_an_error_names_the_users_line():
    def program(x):
        return jax.ffi.ffi_call("absent_target", x)(x) + 1

    line = inspect.getsourcelines(program)[1] + 1
    with pytest.raises(jax.errors.JaxRuntimeError, match="absent_target") as raised:
        jax.jit(program)(A)
    assert f"test_jax_programs.py:{line}" in str(raised.value)


def test_a_failed_allocation_gives_its_size_and_leaves_the_client_usable():
    with pytest.raises(
        jax.errors.JaxRuntimeError, match=f"RESOURCE_EXHAUSTED.*{2**46} bytes"
    ):
        jnp.ones((2**22, 2**22)).block_until_ready()
    assert_array_equal(gram(A), A @ A.T)


@pytest.mark.parametrize("axes", [(0,), (1,), (0, 2), (0, 1, 2), ()])
def test_a_reducer_may_hold_a_loop(axes):
    x = np.int32(6 * np.arange(1, 25).reshape(2, 3, 4) ** 2)
    divisors, total = jax.lax.reduce(
        (x, x), (0, 0), lambda a, b: (jnp.gcd(a[0], b[0]), a[1] + b[1]), axes
    )
    assert_array_equal(divisors, np.gcd.reduce(x, axes))
    assert_array_equal(total, x.sum(axes))

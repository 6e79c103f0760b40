"""How Tenon joins JAX. Each case needs a process of its own."""

import textwrap

from child import run_script


def run(script, **environment):
    source = "import jax, jax.numpy as jnp\n" + textwrap.dedent(script)
    return run_script(source, **environment)


def test_installing_changes_no_default_and_prints_nothing():
    done = run(
        "print(jax.default_backend(), jax.devices('tenon')[0].platform)",
        JAX_PLATFORMS="",
    )
    assert done.stdout == "cpu tenon\n"
    assert "tenon" not in done.stderr.lower()


def test_a_failure_to_start_leaves_jax_working():
    script = """
        import pytest
        print(jnp.arange(4).sum())
        with pytest.raises(RuntimeError, match="absent_plugin"):
            jax.devices("tenon")
    """
    assert run(script, JAX_PLATFORMS="", TENON_PLUGIN="absent_plugin").stdout == "6\n"


def test_a_missing_private_name_loses_only_its_feature():
    script = """
        del jax._src.debugging.debug_print_p
        x = jnp.ones(3)
        jax.jit(lambda x: jax.pure_callback(abs, x, x) + x, donate_argnums=0)(x).block_until_ready()
        assert x.is_deleted()
    """
    warnings = run(script).stderr
    assert warnings.count("Tenon runs without") == 1
    assert "Tenon runs without jax.debug.print" in warnings


def test_no_feature_is_lost_with_this_jax():
    assert "Tenon runs without" not in run("jax.devices()").stderr


def test_memory_that_runs_out_can_be_used_again():
    script = """
        import pytest
        held = jnp.ones(200_000)
        with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED.*800000"):
            (held + 1).block_until_ready()
        held.delete()
        print(jnp.ones(200_000).sum())
    """
    done = run(script, JAX_PJRT_CLIENT_CREATE_OPTIONS="memory_limit:1000000")
    assert done.stdout == "200000.0\n"


def test_exits_with_work_in_flight():
    script = """
        x = jnp.ones((500, 500))
        step = jax.jit(lambda x: (jax.debug.print("step"), jnp.tanh(x @ x))[1])
        for _ in range(20):
            x = step(x)
    """
    assert run(script).stdout == "step\n" * 20

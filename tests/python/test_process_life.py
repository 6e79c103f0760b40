"""Ctrl-C, fork, exit, stacks and memory. Each case is a script in a process of its own."""

import subprocess
import textwrap

import pytest
from child import run_script
from test_interruption import AS_IN_A_TERMINAL, ENDLESS

PRELUDE = """
import os, signal, threading, time
import numpy as np, pytest

def press_ctrl_c(after=0.2):
    threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT)).start()
"""
WITH_JAX = """
import jax, jax.numpy as jnp
from jax import lax
from jax.experimental import io_callback

endless = jax.jit(lambda x: lax.while_loop(lambda y: jnp.isfinite(y).all(), jnp.sin, x))
"""


def run(script, jax=True, before=()):
    text = PRELUDE + (WITH_JAX if jax else "") + textwrap.dedent(script)
    return run_script(text, before=[*before, *AS_IN_A_TERMINAL], timeout=200)


def test_ctrl_c_ends_an_endless_loop_however_jax_waits():
    outcome = run("""
        def fill_the_queue(y):
            for _ in range(100):
                y = endless(y)

        for wait in (jax.block_until_ready, np.asarray, repr, fill_the_queue):
            y = endless(jnp.ones(3))
            signal.signal(signal.SIGINT, signal.default_int_handler)  # As a notebook does.
            with pytest.raises(KeyboardInterrupt):
                press_ctrl_c(after=1.2 if wait is jax.block_until_ready else 0.2)
                wait(y)
            assert jnp.ones((500, 500)).sum() == 250000
            with pytest.raises(jax.errors.JaxRuntimeError, match="CANCELLED"):
                y.block_until_ready()
    """)
    assert "Traceback" not in outcome.stderr


def test_ctrl_c_ends_a_loop_of_collectives_or_callbacks():
    outcome = run("""
        mesh = jax.sharding.Mesh(jax.devices(), "d")
        spread = jax.NamedSharding(mesh, jax.P("d"))
        chatty = lambda x: lax.while_loop(
            jnp.isfinite, lambda y: (jax.debug.callback(abs, y), jnp.sin(y))[1], x)
        for f, x in ((endless, jax.device_put(np.ones(8), spread)), (jax.jit(chatty), 1.0)):
            compiled = f.lower(x).compile()
            with pytest.raises(KeyboardInterrupt):
                press_ctrl_c(0.5)
                compiled(x).block_until_ready()
            assert jax.device_put(np.ones(800000), spread).sum() == 800000
    """)
    assert "Traceback" not in outcome.stderr


def test_ctrl_c_ends_a_loop_that_other_runs_keep_passing():
    run("""
        from concurrent.futures import ThreadPoolExecutor

        loader, a = ThreadPoolExecutor(1), jnp.ones((600, 600))
        load = lambda: loader.submit(lambda: np.asarray(jnp.tanh(a @ a).mean())).result()
        step = lambda y: jnp.sin(y + io_callback(load, y))
        fed = jax.jit(lambda x: lax.while_loop(jnp.isfinite, step, x)).lower(1.0).compile()
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c(0.5)
            fed(1.0).block_until_ready()
        jax.effects_barrier()
    """)


def test_ctrl_c_spares_the_queued_steps_of_a_training_loop():
    run("""
        def step(count, x):
            return count + 1, lax.fori_loop(0, 20, lambda _, y: jnp.sin(y), x)

        step = jax.jit(step, donate_argnums=1)
        count, x = jax.block_until_ready(step(0, jnp.ones(1000000)))
        for _ in range(30):
            count, x = step(count, x)
        with pytest.raises(KeyboardInterrupt):
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(10)
        assert count == 31
    """)


def test_a_handler_of_ones_own_keeps_runs_going_until_the_user_insists():
    run("""
        signal.signal(signal.SIGINT, lambda *_: None)
        y = endless(1.0)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(1.5)
        assert not y.is_ready()
        os.kill(os.getpid(), signal.SIGINT)
        with pytest.raises(jax.errors.JaxRuntimeError, match="CANCELLED"):
            y.block_until_ready()
    """)


def test_ctrl_c_ends_an_endless_call_of_the_module():
    script = f"""
import tenon
endless = tenon.compile({ENDLESS!r})
with pytest.raises(KeyboardInterrupt):
    press_ctrl_c()
    endless(1.0)
assert np.isinf(endless(np.inf)[0])
"""
    run(script, jax=False)


def test_a_forked_child_reads_arrays_and_is_refused_the_rest():
    run("""
        ready = jnp.arange(4.0).block_until_ready()
        pending = endless(1.0)
        if (child := os.fork()) == 0:
            assert np.asarray(ready).tolist() == [0, 1, 2, 3]
            for use in (lambda: endless(1.0), lambda: jnp.ones(7), pending.block_until_ready):
                with pytest.raises(jax.errors.JaxRuntimeError, match="forked"):
                    use()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_a_forked_child_gets_a_default_client_of_its_own():
    script = f"""
import tenon
inherited = tenon.compile({ENDLESS!r})
inherited(np.inf)
if (child := os.fork()) == 0:
    with pytest.raises(tenon.Error, match="forked"):
        inherited(np.inf)
    assert np.isinf(tenon.compile({ENDLESS!r})(np.inf)[0])
    raise SystemExit
assert os.waitpid(child, 0)[1] == 0
"""
    run(script, jax=False)


@pytest.mark.parametrize(
    "script",
    [
        "y = endless(jnp.ones(300000))",
        """
        step = jax.jit(lambda x: jnp.linalg.qr(x)[0] + x)
        x = step(np.random.rand(1000, 1000)).block_until_ready()
        for _ in range(12):
            x = step(x)
        """,
        # A daemon thread leaves callbacks behind, of which one wakes while Python ends.
        """
        class SlowToEnd:
            def __del__(self, sleep=time.sleep):
                sleep(1)

        def host(x):
            begun.set()
            while True:
                time.sleep(0.01)

        begun, slow = threading.Event(), SlowToEnd()
        step = jax.jit(lambda x: jax.pure_callback(host, x, x))
        threading.Thread(target=lambda: step(step(1.0)), daemon=True).start()
        begun.wait()
        """,
    ],
    ids=["endless", "factorisations", "callbacks"],
)
def test_a_script_may_end_with_work_pending(script):
    run(script)


def test_exit_waits_for_the_effects_of_a_thread_that_has_ended():
    outcome = run("""
        save = jax.jit(lambda: io_callback(lambda: time.sleep(6) or print("saved"), None))
        thread = threading.Thread(target=save)
        thread.start()
        thread.join()
    """)
    assert outcome.stdout == "saved\n"


def test_factorisations_survive_small_stacks():
    script = """
        def invert():
            for size in (100, 150, 600, 1200):
                inverse = jnp.linalg.inv(np.eye(size, dtype="float32") * 2)
                traces.append(float(inverse.trace()) / size)

        traces = []
        threading.stack_size(512 << 10)
        thread = threading.Thread(target=invert)
        thread.start()
        thread.join()
        assert traces == [0.5] * 4
    """
    # New threads then get 2 MiB, as they do with no limit, which not everyone may ask for.
    run(script, before=["prlimit", f"--stack={2 << 20}:"])


def test_idle_memory_goes_back_to_the_system():
    run("""
        def resident():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")

        jnp.ones(10).sort().block_until_ready()
        before = resident()
        large = [jnp.ones(int(1e7 * 1.3**i)) for i in range(5)]
        small = [jnp.ones(100000) for _ in range(1000)]
        last = small[-1].block_until_ready()
        assert resident() > before + 700e6
        del large, small
        deadline = time.monotonic() + 60
        while resident() > before + 100e6:
            assert time.monotonic() < deadline
            time.sleep(0.1)
    """)


@pytest.mark.parametrize("limit, is_borrowed", [(100 << 20, True), (16 << 20, False)])
def test_large_scratch_comes_from_the_devices_memory_if_it_fits(limit, is_borrowed):
    script = f"""
        os.environ["TENON_MEMORY_LIMIT"] = "{limit}"
        x = np.random.default_rng(0).standard_normal(1 << 20, np.float32)
        assert (np.asarray(jnp.sort(x)) == np.sort(x)).all()
        stats = jax.devices()[0].memory_stats()
        assert (stats["largest_alloc_size"] > 2 * x.nbytes) == {is_borrowed}
        assert stats["bytes_in_use"] <= 2 * x.nbytes
    """
    run(script)


def test_a_cgroups_limit_gives_an_error_in_place_of_a_kill(tmp_path):
    """The cgroup is a folder of files, which the script alone sees in the usual place."""
    with open("/proc/self/cgroup") as groups:
        controllers = next(groups).split(":")[1]
    group = tmp_path / controllers
    group.mkdir(exist_ok=True)
    (group / "memory.max").write_text("1000000000\n")
    mount = 'mount --bind "$0" /sys/fs/cgroup && exec "$@"'
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if subprocess.run([*inside, "true"], check=False).returncode != 0:
        pytest.skip("this user may not have mounts of its own")
    script = f"""
        def hold(count):
            with open({str(group / "memory.stat")!r}, "w") as file:
                print("anon", count, "\\nfile 900000000", file=file)

        hold(100_000_000)
        first, second = jax.devices()[:2]
        assert first.memory_stats()["bytes_limit"] == 1_000_000_000
        jnp.ones(25_000_000, device=second).block_until_ready()
        hold(950_000_000)
        with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED.*cgroup"):
            jnp.ones(30_000_000).block_until_ready()
        assert second.memory_stats()["pool_bytes"] < 1000
        hold(100_000_000)
        assert jnp.ones(25_000_000).max() == 1
    """
    run(script, before=inside)

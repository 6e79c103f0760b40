"""Host callbacks, and the asynchronous dispatch that they make visible."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from numpy.testing import assert_array_equal

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("ordered", [False, True])
def test_debug_print(capsys, ordered):
    def body(i, total):
        jax.debug.print("{} {}", i, total, ordered=ordered)
        return total + i

    assert jax.jit(lambda: lax.fori_loop(0, 3, body, 10))() == 13
    jax.effects_barrier()
    assert capsys.readouterr().out == "0 10\n1 10\n2 11\n"


@pytest.mark.parametrize("name", ["bool", "int8", "bfloat16", "float32", "complex64"])
def test_pure_callback(name):
    x = X.astype(name)

    def exchange(a, empty, b):
        return b, empty, np.asarray(a)[::-1]

    def program(x):
        operands = (x, x[:0], x.T)
        return jax.pure_callback(exchange, operands[::-1], *operands)

    for got, want in zip(jax.jit(program)(x), (x.T, x[:0], x[::-1]), strict=True):
        assert_array_equal(got, want, strict=True)


def test_each_call_of_a_function_keeps_its_own_operands():
    subtract = jax.jit(lambda a, b: jax.pure_callback(np.subtract, a, a, b))
    results = jax.jit(lambda x: [subtract(x * i, jnp.sort(x) + i) for i in range(4)])(X)
    assert_array_equal(results, [X * i - (X + i) for i in range(4)])


def test_ordered_io_callbacks_keep_their_order_across_programs():
    seen = []

    def record(i):
        seen.append(int(i))
        return np.int32(len(seen))

    @jax.jit
    def record_two(i):
        io_callback(record, np.int32(0), i, ordered=True)
        return io_callback(record, np.int32(0), i + 1, ordered=True)

    counts = [record_two(2 * i) for i in range(20)]
    assert_array_equal(counts, np.arange(2, 41, 2))
    assert seen == list(range(40))


def test_a_callback_runs_only_in_the_branch_taken():
    seen = []

    def branch(name):
        return lambda: jax.debug.callback(lambda: seen.append(name))

    choose = jax.jit(lambda p: lax.cond(p, branch("yes"), branch("no")))
    choose(False), choose(True)
    jax.effects_barrier()
    assert seen == ["no", "yes"]


def test_a_callback_may_use_tenon():
    device = jax.devices()[0]

    def double(x):
        return jax.device_put(x, device) * 2

    assert_array_equal(
        jax.jit(lambda x: jax.pure_callback(double, x, x) + 1)(X), 2 * X + 1
    )


@pytest.mark.parametrize(
    "wait",
    [
        np.asarray,
        memoryview,
        jax.block_until_ready,
        lambda y: y.unsafe_buffer_pointer(),
    ],
)
def test_dispatch_returns_before_the_work_is_done(wait):
    proceed = threading.Event()

    def held(x):
        assert proceed.wait(60)
        return x

    y = jax.jit(lambda x: jax.pure_callback(held, x, x))(X) + 1
    assert not y.is_ready()
    threading.Timer(0.05, proceed.set).start()
    wait(y)
    assert_array_equal(y, X + 1)


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (lambda x: 1 // 0, "ZeroDivisionError"),
        (lambda x: x[0], "Incorrect output shape"),
    ],
)
def test_a_failed_callback_fails_what_depends_on_it(callback, message):
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        np.asarray(jax.jit(lambda x: jax.pure_callback(callback, x, x))(X) + 1)
    jax.effects_barrier()
    assert jax.jit(lambda x: jax.pure_callback(abs, x, x).sum())(X) == 15


def save(i):
    if i == 2:
        raise OSError("the disk is full")


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("has_results", [False, True])
def test_a_failure_that_nobody_waits_for_is_raised_once(ordered, has_results):
    @jax.jit
    def checkpoint(i):
        io_callback(save, None, i, ordered=ordered)
        return i + 1 if has_results else None

    with pytest.raises(jax.errors.JaxRuntimeError, match="the disk is full"):
        for i in range(5):
            checkpoint(i)
        jax.effects_barrier()
    checkpoint(0)
    jax.effects_barrier()


def test_a_barrier_raises_what_was_only_polled_or_failed_in_another_thread():
    y = jax.jit(lambda i: (io_callback(save, None, i), i + 1)[1])(2)
    assert y.is_ready()
    with pytest.raises(jax.errors.JaxRuntimeError, match="the disk is full"):
        jax.effects_barrier()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(jax.jit(lambda i: io_callback(save, None, i)), 2)
    with pytest.raises(jax.errors.JaxRuntimeError, match="the disk is full"):
        jax.effects_barrier()
    jax.effects_barrier()


def test_a_loop_of_checkpoints_stops_soon_after_one_fails():
    checkpoint = jax.jit(lambda i: io_callback(save, None, i))
    checkpoint(2)
    with pytest.raises(jax.errors.JaxRuntimeError, match="the disk is full"):
        checkpoint(3)


@pytest.mark.parametrize("wait", [np.asarray, memoryview, jax.block_until_ready])
def test_a_handled_failure_spares_later_callbacks(wait):
    step = jax.jit(lambda i: (io_callback(save, None, i, ordered=True), i + 1)[1])
    for _ in range(2):
        with pytest.raises(Exception, match="the disk is full"):
            wait(step(2))
        assert step(0) == 1
    jax.effects_barrier()


@pytest.mark.parametrize("size", [4, 700])
def test_a_callback_may_read_what_its_caller_is_about_to_replace(size):
    seen = []

    def log():
        time.sleep(0.05)
        seen.append(float(parameters[0, 0]))

    step = jax.jit(lambda p: (jax.debug.callback(log), p @ jnp.eye(size) + 1)[1])
    parameters = jnp.zeros((size, size))
    for _ in range(3):
        parameters = step(parameters)
    assert seen == [0, 1, 2]


def test_a_callback_is_refused_a_wait_for_its_own_result_which_stays_whole():
    results, refusals, ready = queue.Queue(), [], jnp.asarray(X) + 1

    def sine(x):
        return jnp.sin(x).block_until_ready()

    def host(x):
        own, narrow = results.get()
        time.sleep(0.2)  # The main thread begins to wait first.
        assert not own.is_ready()
        for wait in (np.asarray, repr, jax.block_until_ready, sine, jax.device_get):
            wait(ready)  # A second call may take a faster path.
            for awaited in (own, narrow):
                with pytest.raises(jax.errors.JaxRuntimeError, match="own run"):
                    wait(awaited)
                refusals.append(wait)
        with pytest.raises(jax.errors.JaxRuntimeError, match="own run"):
            jax.block_until_ready([x, own])
        return x

    y = jax.jit(lambda x: jax.pure_callback(host, x, x))(X) + 1
    results.put((y, y.astype(jnp.float4_e2m1fn)))
    assert_array_equal(y.block_until_ready(), X + 1)
    assert len(refusals) == 10


def test_one_slow_callback_does_not_set_the_caller_running_ahead():
    seen = []

    def log(i):
        time.sleep(3.5 if i == 0 else 0.05)
        if i > 0:
            seen.append(float(parameter))

    step = jax.jit(lambda p, i: (jax.debug.callback(log, i), p + 1)[1])
    parameter = jnp.zeros(())
    for i in range(4):
        parameter = step(parameter, i)
    assert seen == [1, 2, 3]


@pytest.mark.parametrize("size", [4, 1000000])
def test_a_callback_may_wait_for_a_loader_that_has_callbacks_too(size):
    batches = queue.Queue(2)
    shape = jax.ShapeDtypeStruct((size,), "float32")
    augment = jax.jit(lambda x: io_callback(np.negative, shape, x, ordered=True))

    def load():
        for i in range(6):
            batches.put(np.asarray(augment(jnp.full(size, i, "float32"))))

    def step(total, _):
        return total + io_callback(batches.get, shape, ordered=True), None

    loader = threading.Thread(target=load, daemon=True)
    loader.start()
    assert jax.jit(lambda: lax.scan(step, jnp.zeros(size), length=6)[0])()[0] == -15
    loader.join()


def test_a_callback_may_wait_for_threads_that_use_all_devices():
    spread = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "d"), jax.P("d"))

    def host(x):
        with ThreadPoolExecutor(3) as pool:
            sums = pool.map(
                lambda i: jax.device_put(np.full(8, i), spread).sum(), range(9)
            )
            return np.float32(sum(map(float, sums))) + x

    total = jax.jit(lambda x: (x + jax.pure_callback(host, x[0], x.sum())).sum())
    assert total(jax.device_put(np.ones(4, "float32"), spread)) == 4 + 4 * (288 + 4)

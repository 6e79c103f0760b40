"""XLA's FFI: handlers that are registered for `cpu`, and `buffer_callback`."""

import ctypes
import gc
import queue
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from child import run_script
from jax.experimental.buffer_callback import buffer_callback
from jax.extend import core
from jax.interpreters import mlir
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

X = np.random.default_rng(0).standard_normal((8, 5)).astype(np.float32)
INT = jax.ShapeDtypeStruct((), np.int32)
STATELESS = "affine describe copy_bytes negate_operand square_later locate".split()  # noqa: SIM905


@pytest.fixture(scope="module", autouse=True)
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("ffi") / "handlers.so"
    source = Path(__file__).with_name("ffi_handlers.cc")
    flags = ["-std=c++20", "-shared", "-fPIC", "-w", f"-I{jax.ffi.include_dir()}"]
    subprocess.run(["c++", *flags, source, "-o", path], check=True)
    handlers = ctypes.CDLL(str(path))
    for name in STATELESS:
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handlers[name]))
    jax.devices()  # Some are registered before the backends start, and some after.

    handlers.counter_id.restype = handlers.counter_info.restype = ctypes.c_void_p
    counter = {"type_id": handlers.counter_id(), "type_info": handlers.counter_info()}
    stages = {"instantiate": handlers.start_counter, "execute": handlers.count}
    jax.ffi.register_ffi_type("Counter", jax.tree.map(jax.ffi.pycapsule, counter))
    jax.ffi.register_ffi_target("count", jax.tree.map(jax.ffi.pycapsule, stages))
    return handlers


def affine(x, mode="plain"):
    target = jax.ffi.ffi_call("affine", jax.typeof(x))
    return target(x, scale=np.float32(3), shifts=np.arange(5), mode=mode)


def test_a_handler_runs_alone_and_in_a_loop():
    assert_allclose(jax.jit(affine)(X), 3 * X + np.arange(5), atol=1e-6)
    _, rows = jax.lax.scan(lambda carry, row: (carry, affine(row)), 0, X)
    assert_allclose(rows, 3 * X + np.arange(5), atol=1e-6)


def test_a_handler_runs_beside_xla_and_on_a_gpu(device):
    x = jax.device_put(X, device)
    assert_allclose(jax.jit(affine)(x), 3 * X + np.arange(5), atol=1e-6)


def test_an_error_names_its_cause_and_place():
    with pytest.raises(Exception, match=r"test_jax_ffi.py.*the mode is not plain"):
        affine(jnp.asarray(X), mode="fancy").block_until_ready()


def test_a_target_without_a_handler_is_refused():
    with pytest.raises(jax.errors.JaxRuntimeError, match="cannot call 'absent'"):
        jax.ffi.ffi_call("absent", INT)()


def test_an_untyped_handler_is_refused_as_such(library):
    jax.ffi.register_ffi_target("old", jax.ffi.pycapsule(library.affine), api_version=0)
    with pytest.raises(jax.errors.JaxRuntimeError, match="api_version=0"):
        jax.ffi.ffi_call("old", INT, custom_call_api_version=2)()


def test_attributes_keep_their_types():
    inner = {"text": "a\0é", "count": np.uint16(65535)}
    arrays = {"same": np.full(3, 2.5, np.float32), "empty": np.zeros(0, np.int32)}
    numbers = {"small": np.int8(-7), "large": np.uint64(2**62 + 1), "real": 0.25}

    @jax.jit
    def describe():
        call = jax.ffi.ffi_call("describe", (), has_side_effect=True)
        call(inner=inner, flag=True, **numbers, **arrays)
        return 0

    with pytest.raises(Exception, match=f": 1 -7 {2**62 + 1} 0.25 65535 2.5 0 4 1"):
        describe().block_until_ready()


def copy_bytes(x, shape, dtype, count, **options):
    result = jax.ShapeDtypeStruct(shape, dtype)
    return jax.ffi.ffi_call("copy_bytes", result, **options)(x, count=np.int64(count))


def test_layouts():
    flat = copy_bytes(X, (40,), X.dtype, X.nbytes, input_layouts=[(1, 0)])
    assert_array_equal(flat, X.T.ravel())
    again = copy_bytes(flat, X.shape, X.dtype, X.nbytes, output_layouts=(1, 0))
    assert_array_equal(again, X)


def test_an_imported_operand_is_aligned():
    for start in 1, 2:
        source = np.arange(9, dtype=np.float32)[start:][:4]
        assert_array_equal(copy_bytes(jnp.from_dlpack(source), (4,), "f4", 16), source)


def test_narrow_elements_are_packed():
    nibbles = jnp.array([1, -2, 3, -8, 7, 0], jnp.int4)
    packed = copy_bytes(nibbles, (3,), np.uint8, 3)
    assert_array_equal(packed, [0xE1, 0x83, 0x07])
    assert_array_equal(copy_bytes(packed, (6,), jnp.int4, 3), nibbles)
    assert_array_equal(copy_bytes(packed, (4,), jnp.uint2, 1), [1, 0, 2, 3])


def test_an_aliased_operand_is_its_result_and_spares_the_argument():
    x = jnp.asarray(X)
    call = jax.ffi.ffi_call("negate_operand", x, input_output_aliases={0: 0})
    assert_array_equal(call(x), -X)
    assert_array_equal(x, X)


def count_from(start):
    call = jax.ffi.ffi_call("count", INT, has_side_effect=True)
    return call(start=np.int32(start))


def test_each_call_has_a_state_that_lasts_as_its_program_does(library):
    counters = jax.jit(lambda: (count_from(10), count_from(20))).lower().compile()
    assert library.count_live_counters() == 2
    assert [jax.device_get(counters()) for _ in range(2)] == [(10, 20), (11, 21)]
    jax.effects_barrier()
    jnp.ones(1 << 20).block_until_ready()  # The device has let go of the last run.
    del counters
    jax.clear_caches()
    gc.collect()
    assert library.count_live_counters() == 0


def test_a_failure_to_instantiate_fails_compiling():
    with pytest.raises(jax.errors.JaxRuntimeError, match="'count'.*below zero"):
        jax.jit(lambda: count_from(-1)).lower().compile()


def test_tasks_run_side_by_side_in_the_pool(library):
    script = f"""
import ctypes, jax
handler = ctypes.CDLL({library._name!r}).meet_in_pool
jax.ffi.register_ffi_target("meet", jax.ffi.pycapsule(handler))
meet = jax.ffi.ffi_call("meet", jax.ShapeDtypeStruct((), "int32"))
print(*jax.pmap(lambda zero: meet() + zero)(jax.numpy.zeros(4, "int32")).tolist())
"""
    for threads in "1", "3":
        met = run_script(script, TENON_THREADS=threads).stdout.split()
        assert met == [threads] * 4


def test_a_handler_may_end_later():
    x = jnp.arange(1000.0)
    square = jax.ffi.ffi_call("square_later", x)
    assert_array_equal(square(x), np.arange(1000) ** 2)
    with pytest.raises(Exception, match="it is negative"):
        square(x - 1).block_until_ready()


@pytest.mark.parametrize("is_batched", [False, True])
def test_only_a_call_with_a_batch_gets_tiles(is_batched):
    locate = core.Primitive("locate")
    locate.def_abstract_eval(lambda x: x.update(shape=(8, 2), dtype=INT.dtype))

    def lower(ctx, x):
        hints = mlir.ir_attribute({"num_batch_dims": "1"} if is_batched else {})
        extra = {"mhlo.frontend_attributes": hints}
        return jax.ffi.ffi_lowering("locate", extra_attributes=extra)(ctx, x)

    mlir.register_lowering(locate, lower)
    rows = NamedSharding(Mesh(jax.devices(), "x"), P("x"))
    found = jax.jit(locate.bind, out_shardings=rows)(jax.device_put(X, rows))
    assert_array_equal(found, [[i // 2, 2 if is_batched else 8] for i in range(8)])


def test_a_buffer_callback_beside_other_callbacks():
    seen = []

    def double(context, out, x):
        with pytest.raises(jax.errors.JaxRuntimeError):
            _ = context.stream
        np.asarray(out)[...] = 2 * np.asarray(x)

    @jax.jit
    def mixed(x):
        y = buffer_callback(double, x)(jax.pure_callback(np.abs, x, x))
        jax.debug.callback(seen.append, y)
        return y

    assert_array_equal(mixed(X), 2 * abs(X))
    jax.effects_barrier()
    assert_array_equal(seen, [2 * abs(X)])


def test_a_buffer_callback_is_refused_a_wait_for_its_own_result():
    results = queue.Queue()

    def host(context, out, x):
        with pytest.raises(jax.errors.JaxRuntimeError, match="own run"):
            results.get().block_until_ready()
        np.asarray(out)[...] = np.asarray(x)

    y = jax.jit(buffer_callback(host, X))(X)
    results.put(y)
    assert_array_equal(y, X)

"""`tenon aot` writes libraries that give the JIT's results with nothing but libc."""

import ctypes
import os
import platform
import re
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tenon
from jax import lax
from standalone import STRICT, Library, Refused, addresses, aot, link, run

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
THREADS = ("--threads", "3")


def lower(function, *arguments, **options):
    return jax.jit(function, **options).lower(*arguments).as_text(debug_info=True)


def random(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape, np.float32)


def scaling(factor):
    return f"""
      func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
        %c = stablehlo.constant dense<{factor}> : tensor<4xf32>
        %y = stablehlo.multiply %x, %c : tensor<4xf32>
        return %y : tensor<4xf32>
      }}"""


def control_flow(x, n):
    """Its steps are too large to become one kernel, and its loops swap their state."""

    def step(state):
        i, a, b = state
        arms = [jnp.sin, lambda y: y.T, lambda y: jnp.sort(y, 0)]
        return i + 1, lax.switch(i, arms, jnp.tanh(a @ b)), a

    _, a, b = lax.while_loop(lambda s: s[0] < n, step, (0, x, x.T))
    return lax.fori_loop(0, 3, lambda _, y: jnp.cos(y @ b), a), b, x


@pytest.fixture(scope="module")
def looping(tmp_path_factory):
    program = lower(control_flow, random(384, 384), 0)
    library = Library(tmp_path_factory.mktemp("looping"), program, *THREADS)
    return library, tenon.Client(plugin="cpu", threads=3).compile(program)


def assert_same(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("trips, threads", [(0, 1), (1, 2), (4, 3), (5, 7)])
def test_control_flow_gives_the_jits_bits(looping, trips, threads):
    library, jit = looping
    arguments = random(384, 384), np.int32(trips)
    wanted = jit(*arguments)
    assert_same(library.results_like(wanted, *arguments, threads=threads), wanted)


def test_buffers_need_only_the_alignment_of_an_element(looping):
    def shifted(array):
        memory = np.empty(array.size + 16, array.dtype)
        start = (4 - memory.ctypes.data) % 64 // 4
        view = memory[start : start + array.size].reshape(array.shape)
        view[...] = array
        return view

    library, jit = looping
    arguments = random(384, 384), np.array(3, np.int32)
    wanted = jit(*arguments)
    results = [shifted(np.zeros_like(w)) for w in wanted]
    assert_same(library.run(list(map(shifted, arguments)), results), wanted)


def test_compile_options_apply(tmp_path):
    x = random(2, 3)
    options = ("--column-major", "--dump", tmp_path / "dump")
    library = Library(tmp_path, lower(lambda y: y[:, :2], x), *options)
    assert library.c.argument(0).contents.minor_to_major[:2] == [0, 1]
    assert_same(library.results_like([x.T[:2]], x.T), [x.T[:2]])
    assert {"plan.txt", "code.s"} <= set(os.listdir(tmp_path / "dump"))


def test_threads_run_at_once_on_one_pool_and_it_ends(looping):
    library, jit = looping
    cases = [(random(384, 384) + i, np.array(i % 3, np.int32)) for i in range(8)]
    wanted = [jit(*case) for case in cases]
    before = set(os.listdir("/proc/self/task"))
    pool = library.c.tenon_pool_create(4)
    workers = set(os.listdir("/proc/self/task")) - before
    assert len(workers) == 3

    def call(case):
        return library.run(case, [np.zeros_like(w) for w in wanted[0]], pool)

    with ThreadPoolExecutor(4) as callers:
        for got, want in zip(callers.map(call, cases), wanted, strict=True):
            assert_same(got, want)
    library.c.tenon_pool_destroy(pool)
    while workers & set(os.listdir("/proc/self/task")):  # The list lags behind a join.
        time.sleep(0.001)


def test_bad_buffers_and_counts_are_refused(looping):
    c = looping[0].c
    size = c.scratch_bytes(None)
    memory = np.zeros(size + 128, np.uint8)
    scratch = memory.ctypes.data + -memory.ctypes.data % 64
    arrays = [random(384, 384), np.zeros((), np.int32), *random(3, 384, 384)]
    good, results = addresses(arrays[:2]), addresses(arrays[2:])
    odd = addresses([arrays[0], memory[1:]])
    assert b"argument" in c.model_run(odd, results, scratch, size, None)
    assert b"argument" in c.model_run(None, results, scratch, size, None)
    assert b"result" in c.model_run(good, None, scratch, size, None)
    assert b"misaligned" in c.model_run(good, results, scratch + 8, size, None)
    assert b"too small" in c.model_run(good, results, scratch, size - 1, None)
    assert c.model_run(good, results, scratch, size, None) is None
    assert c.tenon_pool_create(-1) is None and c.tenon_pool_create(1025) is None


def test_a_donated_argument_is_kept_or_updated_in_place(tmp_path):
    x, row = random(8, 4), random(4)
    program = lower(lambda r, y: y.at[2].add(r), row, x, donate_argnums=1)
    library = Library(tmp_path, program)
    assert library.c.result(0).contents.donor == 1
    wanted = x.copy()
    wanted[2] += row
    assert_same(library.results_like([x], row, x), [wanted])
    assert_same([x], [random(8, 4)])
    assert_same(library.run([row, x], [x]), [wanted])


def test_factorizations_are_expanded_and_constants_kept(tmp_path):
    a, b = random(70, 70) + 20 * np.eye(70, dtype="f4"), random(70, 3)
    program = lower(lambda m: jnp.linalg.solve(m, b), a)
    (got,) = Library(tmp_path, program).results_like([b], a)
    np.testing.assert_allclose(got, np.linalg.solve(a, b), atol=1e-6)


def test_seeds_places_and_empty_arrays(tmp_path):
    program = """
      func.func @main(%e: tensor<0xf32>) -> (tensor<64xf32>, tensor<ui32>, tensor<0xf32>) {
        %lo = stablehlo.constant dense<0.0> : tensor<f32>
        %hi = stablehlo.constant dense<1.0> : tensor<f32>
        %n = stablehlo.constant dense<64> : tensor<1xi64>
        %r = stablehlo.rng %lo, %hi, %n, distribution = UNIFORM
            : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<64xf32>
        %id = stablehlo.replica_id : tensor<ui32>
        return %r, %id, %e : tensor<64xf32>, tensor<ui32>, tensor<0xf32>
      }"""
    library, empty = Library(tmp_path, program), np.zeros(0, "f4")
    first, second = (
        library.run([empty], [np.zeros(64, "f4"), np.ones((), "u4"), empty])
        for _ in range(2)
    )
    assert (first[0] != second[0]).any() and first[1] == 0


def test_the_header_describes_arrays_and_keeps_names_as_text(tmp_path):
    program = r"""
      func.func @main(%x: tensor<2x3xbf16> {mhlo.layout_mode = "{0,1}"}
                          loc("a\22*/ ??/\0A#error \5C\C3\A97{0}")) -> tensor<2x3xbf16> {
        return %x : tensor<2x3xbf16>
      }"""
    library = Library(tmp_path, program)
    info = library.c.argument(0).contents
    assert info.name.decode() == 'a"*/ ??/\n#error \\é7{0}'
    assert (info.type, info.rank, info.bytes, info.alignment) == (b"bf16", 2, 12, 2)
    assert (info.dims[:2], info.minor_to_major[:2]) == ([2, 3], [0, 1])
    x = np.arange(6, dtype="u2").reshape(3, 2)
    assert_same(library.results_like([x.T], x), [x.T])
    for compiler, language in [("CC", "c99"), ("CXX", "c++11")]:
        flags = (f"-std={language}", "-x", language[:-2], "-fsyntax-only", *STRICT)
        run(os.environ.get(compiler, "cc"), *flags, tmp_path / "model.h")


def test_a_program_without_arguments_or_results(tmp_path):
    assert Library(tmp_path, "func.func @main() { return }").run([], []) == []


TWO_PROGRAMS = r"""
#include <stdio.h>
#include "a.h"
#include "a_1.h"
static _Alignas(64) char scratch[a_SCRATCH_BYTES(2) + a_1_SCRATCH_BYTES(2)];
int main(void) {
  float x[4] = {1, 2, 3, 4}, y[4], z[4];
  TenonPool* pool = tenon_pool_create(2);
  const char* error = a_run((const void*[]){x}, (void*[]){y}, scratch, sizeof scratch, pool);
  if (!error) error = a_1_run((const void*[]){y}, (void*[]){z}, scratch, sizeof scratch, pool);
  tenon_pool_destroy(pool);
  return error ? puts(error) < 0 : printf("%g %g", y[3], z[3]) < 0;
}
"""


@pytest.mark.parametrize("mode", ["-pie", "-no-pie", "-static", "-Wl,--whole-archive"])
def test_two_programs_link_into_one_executable(tmp_path, mode):
    aot(tmp_path, scaling(3.0), name="a")
    aot(tmp_path, scaling(5.0), name="a_1")
    flags = ("-fPIE", mode, "-la", "-la_1", "-Wl,--no-whole-archive,--fatal-warnings")
    main = link(tmp_path, TWO_PROGRAMS, *flags)
    assert run(main) == "12 60"
    needed = re.findall(r"NEEDED.*\[(.*?)\.", run("readelf", "--dynamic", main))
    assert set(needed) <= {"libc", "libm", "libpthread"}


@on_x86
def test_a_cpu_that_lacks_the_targets_instructions_gets_an_error(tmp_path):
    for target, wanted in [("x86-64-v3", "this CPU lacks"), ("x86-64", "12 60")]:
        aot(tmp_path, scaling(3.0), "--target", target, name="a")
        aot(tmp_path, scaling(5.0), "--target", target, name="a_1")
        main = link(tmp_path, TWO_PROGRAMS, "-la", "-la_1")
        assert wanted in run(main, env={"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2"})


@on_x86
def test_kernels_keep_subnormals_and_the_callers_mode_is_left(tmp_path):
    aot(tmp_path, lower(lambda x: x + x, random(1 << 20)), *THREADS)
    source = r"""
      #include <stdio.h>
      #include <xmmintrin.h>
      #include "model.h"
      static _Alignas(64) char scratch[model_SCRATCH_BYTES(3)];
      static int32_t x[1 << 20], y[1 << 20];
      int main(void) {
        _mm_setcsr(0xdfc0);  // Flushes subnormals and rounds up.
        TenonPool* pool = tenon_pool_create(3);
        int right = 0;
        for (int i = 0; i < 1 << 20; ++i) x[i] = 1;
        model_run((const void*[]){x}, (void*[]){y}, scratch, sizeof scratch, pool);
        for (int i = 0; i < 1 << 20; ++i) right += y[i] == 2;
        return printf("%d %x", right, _mm_getcsr() & ~0x3f) < 0;
      }"""
    assert run(link(tmp_path, source, "-lmodel")) == "1048576 dfc0"


def test_output_is_deterministic(tmp_path):
    program = lower(control_flow, random(384, 384), 0)
    for folder in "ab":
        aot(tmp_path / folder, program, *THREADS)
    for name in ("model.h", "libmodel.a"):
        first, second = ((tmp_path / folder / name).read_bytes() for folder in "ab")
        assert first == second


def effect(op, attributes="", result="!stablehlo.token"):
    return f"""
      module attributes {{{attributes}}} {{
        func.func @main(%x: tensor<4xf32>, %t: !stablehlo.token) -> {result} {{
          %y = {op} loc("model.py":7:3)
          return %y : {result}
        }}
      }}"""


TO_TOKEN = ": (tensor<4xf32>, !stablehlo.token) -> !stablehlo.token"
SEND = """"stablehlo.send"(%x, %t) {is_host_transfer = true,
    channel_handle = #stablehlo.channel_handle<handle = 1, type = 2>}"""
GATHER = """"stablehlo.all_gather"(%x) {all_gather_dim = 0 : i64, replica_groups =
    dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<4xf32>) -> tensor<8xf32>"""
TWO_REPLICAS = "mhlo.num_replicas = 2 : i32"


@pytest.mark.parametrize(
    "program, message",
    [
        (effect(SEND + TO_TOKEN), "send at model.py:7:3: .* with the host"),
        (effect('"stablehlo.outfeed"(%x, %t)' + TO_TOKEN), "outfeed at model.py:7:3"),
        (
            effect(GATHER, TWO_REPLICAS, "tensor<8xf32>"),
            "all_gather at model.py:7:3: .* other devices",
        ),
        (
            effect("stablehlo.after_all %t : !stablehlo.token", TWO_REPLICAS),
            "for one device",
        ),
        (lambda x: jnp.linalg.eig(x)[0], r"test_aot.py:\d+.*eig.*LAPACK"),
        (lambda x: jax.pure_callback(abs, x, x), r"test_aot.py:\d+.*callback.*outside"),
    ],
    ids=["send", "outfeed", "collective", "replicas", "eig", "callback"],
)
def test_what_cannot_stand_alone_is_refused_by_name(tmp_path, program, message):
    if callable(program):
        program = lower(program, random(4, 4))
    with pytest.raises(Refused, match=message):
        aot(tmp_path, program)
    assert os.listdir(tmp_path) == ["program.mlir"]


@pytest.mark.parametrize("name", ["", "1a", "a-b", "../a", "a\n", "é"])
def test_the_name_must_be_an_identifier(tmp_path, name):
    with pytest.raises(Refused, match="C identifier"):
        aot(tmp_path, scaling(2.0), name=name)


def test_the_c_api_refuses_null():
    c = ctypes.CDLL(tenon.prefix() / "lib" / "libtenon.so")
    c.tenon_aot_compile.restype = ctypes.c_void_p
    c.tenon_error_message.restype = ctypes.c_char_p
    error = ctypes.c_void_p(c.tenon_aot_compile(None, 0, None, None, None, None))
    assert c.tenon_error_message(error) == b"`client` is null"
    c.tenon_error_destroy(error)
    c.tenon_aot_files_destroy(None)


def test_other_plugins_and_unknown_targets_are_refused(tmp_path):
    with pytest.raises(Refused, match="plugin sample cannot compile ahead of time"):
        aot(tmp_path, scaling(2.0), "--plugin", "sample")
    with pytest.raises(Refused, match="no CPU named 'z80'"):
        aot(tmp_path, scaling(2.0), "--target", "z80")

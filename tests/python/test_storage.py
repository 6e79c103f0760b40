"""The cache on disk, saved executables and snapshots, as separate processes meet them."""

import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest
import tenon
from numpy.testing import assert_allclose, assert_array_equal

DATA = Path(__file__).parents[1] / "store" / "data"
STEP = DATA / "step.mlir"
LIBRARIES = (tenon.prefix() / "lib").resolve()
STANDIN = LIBRARIES.parent / "tests" / "cuda_standin"
CUDA = {
    "TENON_PLUGIN": "cuda",
    "TENON_CUDA_DRIVER": STANDIN / "libcuda.so.1",
    "TENON_CUBLASLT": STANDIN / "libcublasLt.so.13",
}
each_way_to_save = pytest.mark.parametrize(
    "save",
    [
        lambda path: command("compile", STEP, "-o", path),
        lambda path: tenon.compile(STEP, save=path),
    ],
)
needs_cuda = pytest.mark.skipif(
    not (LIBRARIES / "tenon" / "libtenon_plugin_cuda.so").exists()
    or not (STANDIN / "libcuda.so.1").exists(),
    reason="the CUDA plugin or the stand-in is not built",
)
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def start(words, **variables):
    return subprocess.Popen(
        list(map(str, words)),
        env={**os.environ, **{name: str(value) for name, value in variables.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def output_of(process, status=0):
    output = process.communicate()[0]
    assert process.returncode == status, output
    return output


def command(*words, status=0, **variables):
    return output_of(
        start([tenon.prefix() / "bin" / "tenon", *words], **variables), status
    )


def with_jax(code, **variables):
    source = "import jax, jax.numpy as jnp, numpy as np\n" + textwrap.dedent(code)
    return output_of(start([sys.executable, "-c", source], **variables))


def check_step(step):
    doubled, product, odd = step(X, 3)
    assert_array_equal(doubled, 8 * X)
    assert_array_equal(product, [1680, 4344])
    assert_array_equal(odd.view(np.uint32), [0x7FC01234, 0x80000000])


@pytest.fixture
def cache(tmp_path):
    return {"TENON_CACHE": tmp_path / "cache", "TENON_CACHE_MIN_MS": 0}


def test_the_cache_is_on_by_default(tmp_path):
    for variable, folder in (("XDG_CACHE_HOME", "tenon"), ("HOME", ".cache/tenon")):
        default = {"TENON_CACHE": "", "TENON_CACHE_MIN_MS": 0, "XDG_CACHE_HOME": ""}
        default[variable] = tmp_path
        assert "compiled " in command("compile", STEP, **default)
        assert "from the cache" in command("compile", STEP, **default)
        assert f"{tmp_path / folder}\nentries  1\n" in command("cache", **default)
        assert "entries  0\n" in command("cache", "--clear", **default)
    assert "is off" in command("cache")


def test_processes_that_compile_at_once_share_an_entry(cache):
    words = [tenon.prefix() / "bin" / "tenon", "run", STEP, "--random"]
    processes = [start(words, **cache) for _ in range(4)]
    assert {output_of(each) for each in processes} == {command(*words[1:], **cache)}
    assert "entries  1\n" in command("cache", **cache)


@pytest.mark.parametrize("name", ["libtenon.so.1", "tenon/libtenon_plugin_sample.so"])
def test_another_build_misses(name, cache, tmp_path):
    copy = Path(shutil.copy(LIBRARIES / name, tmp_path))
    variables = {
        **cache,
        "TENON_PLUGIN": "sample",
        "TENON_PLUGIN_PATH": f"{tmp_path}:{LIBRARIES / 'tenon'}",
        "LD_PRELOAD": copy,  # A wheel's RPATH would win over LD_LIBRARY_PATH.
    }
    command("compile", STEP, **cache, TENON_PLUGIN="sample")
    assert "from the cache" in command("compile", STEP, **variables)
    library = bytearray(copy.read_bytes())
    build_id = re.search(b"\4\0\0\0.\0\0\0\3\0\0\0GNU\0", library, re.DOTALL).end()
    library[build_id] ^= 1
    copy.write_bytes(library)
    assert "compiled " in command("compile", STEP, **variables)


def test_weights_are_stored_once_and_stay_out_of_the_cache(tmp_path):
    weights = np.random.default_rng(0).standard_normal(1 << 18, np.float32)
    program = f"""
      !v = tensor<{weights.size}xf32>
      func.func @main(%x: !v) -> !v {{
        %w = stablehlo.constant dense<"0x{weights.tobytes().hex()}"> : !v
        %y = stablehlo.add %x, %w : !v
        return %y : !v
      }}"""
    saved = tmp_path / "saved"
    for origin in ("compiled", "disk"):
        add = tenon.Client(cache=tmp_path, cache_min_ms=0).compile(program, save=saved)
        assert add.info.origin == origin
        assert_array_equal(add(weights)[0], 2 * weights)
    assert next(tmp_path.rglob("*.entry")).stat().st_size < weights.nbytes / 20
    assert saved.stat().st_size < weights.nbytes * 1.05
    add = tenon.Client().load(saved)
    assert add.info.origin == "saved"
    assert_array_equal(add(weights)[0], 2 * weights)


def test_a_claimed_op_loads(tmp_path):
    from tenon._paths import library_options

    program = """
      func.func @main(%a: tensor<200x200xf64>) -> tensor<200x200xf64> {
        %l = stablehlo.cholesky %a, lower = true : tensor<200x200xf64>
        return %l : tensor<200x200xf64>
      }"""
    a = np.eye(200) + 1
    for origin in ("compiled", "disk"):
        client = tenon.Client(cache=tmp_path, cache_min_ms=0, **library_options())
        cholesky = client.compile(program)
        assert cholesky.info.origin == origin
        assert_allclose(np.tril(cholesky(a)[0]), np.linalg.cholesky(a), atol=1e-12)


def test_layouts_from_python():
    step = tenon.compile(STEP, layout="column_major")
    assert step.results[0].minor_to_major == (0, 1)
    assert step(X, 3)[0].flags.f_contiguous
    check_step(step)
    step = tenon.compile(STEP, layout={("parameter", 0): (1, 0), ("result", 0): (0, 1)})
    assert [p[0].minor_to_major for p in (step.parameters, step.results)] == [
        (1, 0),
        (0, 1),
    ]
    check_step(step)
    with pytest.raises(ValueError, match="row_major or column_major"):
        tenon.compile(STEP, layout="F")


def test_files_of_version_1_run():
    check_step(tenon.load(DATA / "step.1.executable", recompile=True))
    step = tenon.Client().load((DATA / "step.1.executable").read_bytes())
    assert step.parameters[0].minor_to_major == (0, 1)
    check_step(step)
    assert command("replay", DATA / "step.1.snapshot").count("identical") == 3


def test_the_command_saves_and_loads(tmp_path):
    saved = tmp_path / "step"
    command("compile", STEP, "--column-major", "-o", saved)
    assert "from its saved code" in command("compile", saved, "-o", saved)
    assert "compiled " in command("compile", saved, "--recompile")
    assert "result 0: tensor<2x3xf32>, layout {0,1}" in command("signature", saved)
    expected = command("run", STEP, "--random")
    for plugin in ("cpu", "sample"):
        assert command("run", saved, "--random", "--plugin", plugin) == expected
    assert "median" in command("bench", saved, "--random", "--seconds", 0)
    for option in "--fast-math", "--shape=0=2x3":
        assert "its own entry" in command("run", saved, option, status=1)
    assert f"{saved}: it is not a snapshot" in command("replay", saved, status=1)
    os.truncate(saved, 200)
    assert f"{saved}: it is cut short" in command("run", saved, status=1)


@each_way_to_save
def test_saving_writes_through_links_and_pipes(save, tmp_path):
    link, pipe = tmp_path / "link", tmp_path / "pipe"
    link.symlink_to("target")
    save(link)
    assert link.is_symlink()
    check_step(tenon.load(tmp_path / "target"))

    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        save(pipe)
        check_step(tenon.load(reader.read()))


def test_a_failure_to_save_names_the_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent/step"):
        tenon.compile(STEP, save=tmp_path / "absent" / "step")


@each_way_to_save
def test_a_file_may_have_the_longest_name(save, tmp_path):
    path = tmp_path / ("a" * os.pathconf(tmp_path, "PC_NAME_MAX"))
    save(path)
    assert list(tmp_path.iterdir()) == [path]


# More than a pipe or a file's buffer holds.
LARGE = f"""func.func @main() -> tensor<100000xi32> {{
  %x = stablehlo.constant dense<{list(range(100000))}> : tensor<100000xi32>
  return %x : tensor<100000xi32>
}}"""


def test_a_full_disk_is_an_os_error():
    with pytest.raises(OSError, match="No space"):
        tenon.compile(LARGE, save="/dev/full")


def test_ctrl_c_during_a_save_is_not_lost(tmp_path):
    os.mkfifo(tmp_path / "pipe")

    def interrupt():
        with open(tmp_path / "pipe", "rb") as reader:
            reader.read(1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            reader.read()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            tenon.compile(LARGE, save=tmp_path / "pipe")
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_program_without_a_name_is_dumped(tmp_path):
    (tmp_path / "empty.mlir").write_text("func.func @main() { return }")
    command("run", tmp_path / "empty.mlir", TENON_DUMP=tmp_path / "dump")
    assert len(list(tmp_path.glob("dump/program-*/run0.snapshot"))) == 1
    assert command("signature", tmp_path / "empty.mlir").startswith("program\n")


@pytest.mark.parametrize(
    ("switch", "is_on"), [("off", False), ("0", False), ("on", True), ("1", True)]
)
def test_a_switch_is_no_name_of_a_folder(tmp_path, switch, is_on):
    output = command("cache", TENON_CACHE=switch, XDG_CACHE_HOME=tmp_path)
    assert (str(tmp_path) if is_on else "is off") in output


@needs_cuda
def test_code_for_another_target_is_saved_without_a_device(tmp_path):
    saved = tmp_path / "step"
    no_driver = {"TENON_PLUGIN": "cuda", "TENON_CUDA_DRIVER": tmp_path / "none"}
    command("compile", STEP, "--target", "sm_80", "-o", saved, **no_driver)
    assert "from its saved code" in command("compile", saved, **CUDA)
    for plugin in (CUDA, {}):
        expected = command("run", STEP, "--random", **plugin)
        assert command("run", saved, "--random", **plugin) == expected


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dump")
    code = """
        from jax.sharding import Mesh, NamedSharding, PartitionSpec

        def train(w, x):
            loss = lambda w: jnp.mean(jnp.tanh(x @ w) ** 2)
            return w - jax.grad(loss)(w), loss(w).astype(jnp.bfloat16), x.argmax(1)

        def total(x):
            return x.sum(0), 2 * x

        def noise():
            return jax.lax.rng_uniform(0.0, 1.0, (8,))

        x = np.sin(np.arange(256, dtype=np.float32)).reshape(16, 16)
        w = jnp.cos(x)
        step = jax.jit(train, donate_argnums=0)
        for _ in range(3):
            w, *_ = step(w, x)
        rows = NamedSharding(Mesh(np.array(jax.devices()), "i"), PartitionSpec("i"))
        jax.block_until_ready([w, jax.jit(total)(jax.device_put(x, rows)), jax.jit(noise)()])
    """
    with_jax(code, TENON_DUMP=folder, TENON_SNAPSHOTS=2)
    return folder


def test_snapshots_from_jax_replay(dump):
    snapshots = sorted(dump.glob("jit_train-*/*.snapshot"))
    assert [path.name for path in snapshots] == ["run0.snapshot", "run1.snapshot"]
    for snapshot in snapshots:
        assert command("replay", snapshot).count("identical") == 3
    assert "donated" in command("signature", snapshots[0])
    sharded = command(
        "replay", *dump.glob("jit_total-*/run0.snapshot"), TENON_CPU_DEVICES=1
    )
    assert "result 1 of place 3: tensor<4x16xf32>, identical" in sharded
    refusal = command("run", *dump.glob("jit_total-*/run0.snapshot"), status=1)
    assert "a run of 4 devices" in refusal


@needs_cuda
def test_a_snapshot_from_jax_replays_on_cuda(dump):
    output = command("replay", *dump.glob("jit_train-*/run1.snapshot"), **CUDA)
    assert "replayed  on cuda" in output and output.count("result ") == 3


def test_replay_reports_differences(dump):
    (snapshot,) = dump.glob("jit_noise-*/run0.snapshot")
    assert re.search(
        r"differs by .* at \[\d\] it is", command("replay", snapshot, status=1)
    )
    assert "agrees" in command("replay", snapshot, "--tolerance", 1e6)


# Callbacks are custom calls where Tenon is JAX's `cpu`, and otherwise sends and recvs.
@pytest.fixture(scope="module", params=["tenon", "cpu,tenon"])
def callbacks(tmp_path_factory, request):
    """The dump of a loop that goes on for as long as its callback says: five trips."""
    folder = tmp_path_factory.mktemp("callbacks")
    code = """
        answers = iter([1, 1, 1, 1, 1, 0])

        def ask():
            answer = jax.ShapeDtypeStruct((), np.int32)
            return jax.experimental.io_callback(lambda: np.int32(next(answers)), answer)

        def trip(state):
            with jax.named_scope("square"):
                return ask(), state[1] @ state[1] / 256, state[2] + 1

        @jax.jit
        def repeat(x):
            jax.debug.print("{}", x[0, 0], ordered=True)
            return jax.lax.while_loop(lambda state: state[0] > 0, trip, (ask(), x, 0))[1:]

        x = jax.device_put(np.ones((256, 256), np.float32), jax.devices("tenon")[0])
        jax.block_until_ready(repeat(x))
    """
    with_jax(code, TENON_DUMP=folder, JAX_PLATFORMS=request.param)
    (dump,) = folder.glob("jit_repeat-*")
    return dump


def test_a_snapshot_answers_callbacks_as_they_were_answered(callbacks):
    snapshot = callbacks / "run0.snapshot"
    replayed, run = command("replay", snapshot), command("run", snapshot)
    assert "tensor<256x256xf32>, identical" in replayed and "differ" not in replayed
    assert "tensor<i32>\n5\n" in run and "[[1, 1," in run
    assert "[[1, 1," not in command("run", snapshot, "--random")
    assert "zeros" not in replayed + run + command("bench", snapshot, "--seconds", 0)


def test_zeros_stand_in_for_callbacks_without_a_snapshot(callbacks):
    output = command("run", *callbacks.glob("00-*.mlir"), "--random")
    assert "tensor<i32>\n0\n" in output and output.count("zeros stand in") == 1


def test_explain_measures_a_snapshot_with_callbacks(callbacks):
    words = "explain", callbacks / "run0.snapshot", "--measure"
    kernels = json.loads(command(*words, "--json"))["kernels"]
    (product,) = [kernel for kernel in kernels if "dot_general" in kernel["ops"]]
    assert product["calls"] == 5 and "square" in product["scope"]
    answers = [k for k in kernels if k["name"] in ("recv", "custom_call")]
    assert sorted(kernel["calls"] for kernel in answers) == [1, 1, 5]

    table = command(*words)
    rows = re.findall(
        r"^ +\d+ .* ([\d.]+) (us|ms|s) +(?:compute|memory|host) ", table, re.MULTILINE
    )
    seconds = [float(n) * {"us": 1e-6, "ms": 1e-3, "s": 1}[unit] for n, unit in rows]
    assert len(seconds) == len(kernels) and seconds == sorted(seconds, reverse=True)
    assert "io_callback" in table and "own functions did not run" in table


def test_jax_keeps_its_own_cache(tmp_path):
    code = """
        from jax.sharding import Mesh, NamedSharding, PartitionSpec
        jax.monitoring.register_event_listener(lambda event, **_: print(event))
        x = np.arange(16, dtype=np.float32).reshape(4, 4)
        rows = NamedSharding(Mesh(np.array(jax.devices()), "i"), PartitionSpec("i"))
        for place in jax.devices()[2], rows:
            y = jax.jit(lambda x: x @ x.T)(jax.device_put(x, place))
            assert (np.asarray(y) == x @ x.T).all()
    """
    variables = {
        "JAX_COMPILATION_CACHE_DIR": tmp_path,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
        "JAX_RAISE_PERSISTENT_CACHE_ERRORS": 1,
    }
    assert "cache_hits" not in with_jax(code, **variables)
    assert with_jax(code, **variables).count("cache_hits") == 2


def test_aot_and_explain_keep_the_saved_options(tmp_path):
    options = ["--fast-math", "--disable-pass", "fuse-outputs"]
    if platform.machine() == "x86_64":
        options += ["--target", "x86-64"]
    saved = tmp_path / "step"
    command("compile", STEP, *options, "--column-major", "-o", saved)

    def library(*words):
        command("aot", *words, "--name", "step", "--out", tmp_path)
        return (tmp_path / "libstep.a").read_bytes()

    assert library(saved) == library(STEP, *options, "--column-major")
    assert library(saved) != library(STEP, "--column-major")
    command("compile", STEP, *options, "-o", saved)
    explained = command("explain", saved).replace(str(saved), str(STEP))
    assert explained == command("explain", STEP, *options) != command("explain", STEP)

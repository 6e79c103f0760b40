"""What libraries that are built on JAX expect of its CPU backend."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tenon
from child import run_script
from jax import export, lax
from jax.experimental.sparse.linalg import spsolve
from jax.extend import core
from jax.interpreters import mlir
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal
from xla_oracle import xla_device

X = np.random.default_rng(0).standard_normal((6, 5)).astype(np.float32)
BY_PLATFORM = jax.jit(
    lambda x: lax.platform_dependent(x, cpu=jnp.abs, tenon=jnp.negative)
)


def print_in_child(expression, **environment):
    script = f"import jax; print({expression})"
    return run_script(script, **environment).stdout.strip()


def test_every_way_to_the_cpu_leads_to_tenon():
    assert jax.default_backend() == jax.devices()[0].platform == "cpu"
    assert jax.devices("cpu") == jax.devices("tenon") == jax.devices()
    with jax.default_device("cpu"):
        assert repr(jnp.ones(2).device) == "TenonDevice(id=0)"


def test_a_callback_computes_on_tenon():
    places = []
    jax.jit(lambda x: jax.debug.callback(lambda y: places.append((y + 1).device), x))(X)
    jax.effects_barrier()
    assert places == jax.devices()[:1]


@pytest.mark.parametrize(
    ("setting", "default"),
    [
        ({"JAX_PLATFORMS": "cpu,tenon"}, "cpu"),
        ({"TENON_PLATFORM_NAME": "tenon"}, "tenon"),
    ],
)
def test_xla_can_stay_beside_tenon(setting, default):
    found = (
        "jax.default_backend(), jax.devices('cpu'), jax.devices('tenon')[0].platform"
    )
    assert print_in_child(found, **setting) == f"{default} [CpuDevice(id=0)] tenon"


@pytest.mark.parametrize(
    ("setting", "count"),
    [
        ({"JAX_NUM_CPU_DEVICES": "3"}, 3),
        ({"XLA_FLAGS": "--xla_force_host_platform_device_count=5"}, 5),
        ({"JAX_NUM_CPU_DEVICES": "3", "TENON_CPU_DEVICES": "2"}, 2),
    ],
)
def test_the_usual_ways_to_ask_for_devices(setting, count):
    setting = {"TENON_CPU_DEVICES": ""} | setting
    assert print_in_child("jax.devices()[-1].id + 1", **setting) == str(count)


@pytest.mark.parametrize(
    ("setting", "first"),
    [
        ({"JAX_PLATFORM_NAME": "cpu"}, ""),
        (
            {"JAX_PLATFORMS": "cpu"},
            "jax.devices(); jax.config.update('jax_platforms', 'tenon'); clear_backends()",
        ),
    ],
)
def test_tenon_has_its_own_rules_however_it_became_the_cpu(setting, first):
    script = f"""
import jax
from jax.extend.backend import clear_backends
{first}
print(jax.devices()[0], round(float(jax.lax.polygamma(1.0, -9.5)), 3))
"""
    assert run_script(script, **setting).stdout == "TenonDevice(id=0) 9.77\n"


def test_a_program_that_overrides_the_choice_is_warned():
    script = "import jax; jax.config.update('jax_platforms', 'cpu'); jax.devices()"
    assert "It runs without Tenon" in run_script(script).stderr


def test_dispatch_can_be_synchronous():
    setting = "jax.config.update('jax_cpu_enable_async_dispatch', False)"
    product = "(lambda a: a @ a)(jax.numpy.ones((1500, 1500)))"
    assert print_in_child(f"{setting} or {product}.is_ready()") == "True"


def test_rules_and_branches_for_the_cpu():
    triple = core.Primitive("triple")
    triple.def_abstract_eval(lambda x: x)
    rule = mlir.lower_fun(lambda x: 3 * x, multiple_results=False)
    mlir.register_lowering(triple, rule, platform="cpu")
    assert_array_equal(jax.jit(triple.bind)(X), 3 * X)
    assert_array_equal(BY_PLATFORM(X), abs(X))


def test_sparse_direct_solve():
    values, columns, starts = np.float32([4, 1, 2, 1, 5]), [0, 2, 1, 0, 2], [0, 2, 3, 5]
    got = jax.jit(spsolve)(
        values, np.int32(columns), np.int32(starts), np.float32([7, 4, 16])
    )
    assert_allclose(got, [1, 2, 3], rtol=1e-5)


def factorise(x):
    a = x.T @ x
    values = jnp.linalg.solve(a, x[0]), jnp.linalg.eigvalsh(a), jnp.linalg.cholesky(a)
    return *values, jnp.linalg.svdvals(x), lax.lgamma(abs(x)), abs(jnp.linalg.qr(x).R)


def test_tenon_keeps_its_own_lowerings_and_xla_its_own():
    def text_on(device):
        return jax.jit(factorise).lower(jax.device_put(X, device)).as_text()

    assert "_ffi" not in text_on(jax.devices()[0])
    assert "tenon." not in text_on(xla_device())


def test_an_artifact_for_the_cpu_runs_on_both():
    stored = export.export(jax.jit(factorise))(X)
    assert stored.platforms == ("cpu",)
    with pytest.raises(tenon.Error, match=r'lapack_.*platforms=\["tenon"\]'):
        tenon.compile(stored.mlir_module_serialized)
    for device in jax.devices()[0], xla_device():
        for got, want in zip(
            stored.call(jax.device_put(X, device)), factorise(X), strict=True
        ):
            assert got.device == device
            assert_allclose(got, want, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("platforms", [["tenon"], ["cpu", "tenon"], ["tenon", "cpu"]])
def test_an_artifact_runs_its_form_for_tenon(platforms):
    stored = export.export(BY_PLATFORM, platforms=platforms)(X)
    assert_array_equal(stored.call(X), -X)
    assert_array_equal(jax.grad(lambda x: stored.call(x).sum())(X), -np.ones_like(X))


def test_a_sharded_result_of_such_an_artifact_joins_other_arrays():
    rows = NamedSharding(jax.make_mesh((2,), "x"), P("x"))
    device = jax.sharding.AbstractDevice("some kind", None, "tenon")
    stored_rows = rows.update(
        mesh=rows.mesh.abstract_mesh.update(abstract_device=device)
    )
    shape = jax.ShapeDtypeStruct(X.shape, X.dtype, sharding=stored_rows)
    stored = export.export(jax.jit(jnp.square), platforms=["tenon"])(shape)
    x = jax.device_put(X, rows)
    assert_array_equal(jax.jit(lambda x: stored.call(x) + x)(x), X * X + X)


def test_dlpack_shares_memory_both_ways():
    x = jnp.asarray(X) + 1
    assert np.from_dlpack(x).ctypes.data == x.unsafe_buffer_pointer()
    for source in X.copy(), X.copy()[1:], X.copy().T:
        imported = jnp.from_dlpack(source)
        assert imported.device == jax.devices()[0]
        assert imported.unsafe_buffer_pointer() == source.ctypes.data
        assert_array_equal(imported * 2, source * 2)


def test_donation_spares_memory_that_dlpack_shares():
    step = jax.jit(lambda x: x + 1, donate_argnums=0)
    source = X.copy()
    x = step(jnp.from_dlpack(source))
    view = np.from_dlpack(x)
    step(x).block_until_ready()
    assert_array_equal(source, X)
    assert_array_equal(view, X + 1)


@pytest.mark.parametrize("kind", ["pinned_host", "unpinned_host"])
def test_host_memory(kind):
    sharding = NamedSharding(Mesh(jax.devices()[:2], "x"), P("x"), memory_kind=kind)
    x = jax.device_put(X, sharding)
    y = jax.jit(jnp.negative, out_shardings=sharding)(x)
    assert {each.data.sharding.memory_kind for each in y.addressable_shards} == {kind}
    back = jax.device_put(y, sharding.with_memory_kind("device"))
    assert back.sharding.memory_kind == "device"
    assert_array_equal(back, -X)


def test_offloading_residuals():
    policy = jax.checkpoint_policies.offload_dot_with_no_batch_dims(
        "device", "pinned_host"
    )

    def loss(x):
        return jnp.sin(jnp.sin(x.T @ x) @ x.T).sum()

    offloaded = jax.jit(jax.grad(jax.checkpoint(loss, policy=policy)))
    assert_allclose(offloaded(X), jax.grad(loss)(X), rtol=1e-4, atol=1e-5)


def test_cost_analysis_before_compiling():
    a = jnp.ones((64, 64))
    assert jax.jit(jnp.matmul).lower(a, a).cost_analysis()["flops"] == 2 * 64**3
    elsewhere = jax.jit(jnp.linalg.inv).trace(a).lower(lowering_platforms=("cuda",))
    assert elsewhere.cost_analysis() is None

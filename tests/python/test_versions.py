"""Programs in each form and version that jaxlib can write."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tenon
from jax import lax
from jax._src import xla_bridge
from jax._src.interpreters.mlir import make_ir_context
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from numpy.testing import assert_allclose, assert_array_equal
from xla_oracle import xla_device

NEWEST = stablehlo.get_current_version()
NEWEST_MINOR = int(NEWEST.split(".")[1])
VERSIONS = [f"1.{minor}.0" for minor in range(NEWEST_MINOR)] + [NEWEST]
X = np.linspace(0.25, 3, 12, dtype="f4").reshape(3, 4)
POSITIONS = np.int32([2, 0, 2])


def forms_of(text):
    """The text as MLIR prints it, both ways, and as the newest portable artifact."""
    with make_ir_context():
        module = ir.Module.parse(text)
        generic = module.operation.get_asm(print_generic_op_form=True)
        pretty = str(module)
        return (
            pretty,
            generic,
            stablehlo.serialize_portable_artifact(module, NEWEST, True),
        )


def ops_with_several_versions(x, positions):
    unary = (lax.cbrt, lax.cos, lax.exp, lax.expm1, lax.log, lax.log1p, lax.logistic)
    return (
        *(function(x) for function in (*unary, lax.rsqrt, lax.sin, lax.sqrt, lax.tanh)),
        lax.dot_general(x, x[:2] + 1, (((1,), (1,)), ((), ()))),
        jnp.einsum("ba,bc->bac", x, x[:, :2], precision="highest"),
        x[positions],
        x.at[positions].add(1),
        lax.conv(x[None], x[None, :, :2], (2,), "SAME"),
        jnp.linalg.qr(x).R,
        lax.composite(lambda y: y * 2, "test.double")(x),
    )


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version(version):
    text = jax.jit(ops_with_several_versions).lower(X, POSITIONS).as_text()
    artifact = stablehlo.serialize_portable_artifact_str(text, version)
    assert f"StableHLO_v{version}".encode() in artifact
    with jax.default_device(xla_device()):
        expected = jax.jit(ops_with_several_versions)(X, POSITIONS)
    for result, wanted in zip(
        tenon.compile(artifact)(X, POSITIONS), expected, strict=True
    ):
        assert_allclose(result, wanted, rtol=1e-5, atol=1e-5)


def test_the_adapter_asks_for_all_that_jaxlib_can_write():
    """When this fails, teach core/import the new version, and then state it."""
    stated = xla_bridge.backend_stablehlo_version(jax.devices()[0].client)
    assert tuple(stated[:2]) >= (1, NEWEST_MINOR)


def test_futures_and_buffers_are_their_arrays():
    text = """func.func @main(%x: tensor<3x4xf32>) -> tensor<4xf32> {
      %future = "stablehlo.async_start"(%x) ({
        ^bb0(%y: tensor<3x4xf32>):
          %row = stablehlo.slice %y [1:2, 0:4] : (tensor<3x4xf32>) -> tensor<1x4xf32>
          stablehlo.return %row : tensor<1x4xf32>
      }) : (tensor<3x4xf32>) -> !stablehlo.future<tensor<1x4xf32>>
      %done = "stablehlo.async_done"(%future)
          : (!stablehlo.future<tensor<1x4xf32>>) -> tensor<1x4xf32>
      %flat = stablehlo.reshape %done : (tensor<1x4xf32>) -> tensor<4xf32>
      %buffer = stablehlo.custom_call @Pin(%flat) : (tensor<4xf32>) -> memref<4xf32>
      %array = stablehlo.custom_call @Unpin(%buffer) : (memref<4xf32>) -> tensor<4xf32>
      return %array : tensor<4xf32>
    }"""
    for form in forms_of(text):
        assert_array_equal(tenon.compile(form)(X)[0], X[1])


SHARDY = """module attributes {mhlo.num_partitions = $N : i32} {
  sdy.mesh @m = <["a"=$N]>
  func.func @main(%x: $T {sdy.sharding = #sdy.sharding<@m, [{"a"}, {}]>}) -> $T {
    %half = sdy.constant dense<0.5> : $T
    %0 = sdy.all_to_all [{"a"}: 0->1] %x out_sharding=<@m, [{}, {"a"}]> : $T
    %1 = sdy.all_gather [{}, {"a"}] %0 out_sharding=<@m, [{}, {}]> : $T
    %2 = sdy.all_slice [{"a"}, {}] %1 out_sharding=<@m, [{"a"}, {}]> : $T
    %3 = sdy.collective_permute %2 out_sharding=<@m, [{"a"}, {}]> : $T
    %4 = sdy.sharded_to_unreduced [{"a"}, {}] %3
        out_sharding=<@m, [{}, {}], unreduced={"a"}> : $T
    %5 = sdy.all_reduce {"a"} %4 out_sharding=<@m, [{}, {}]> : $T
    %6 = sdy.replicated_to_unreduced {"a"} %5
        out_sharding=<@m, [{}, {}], unreduced={"a"}> : $T
    %7 = sdy.reduce_scatter [{"a"}, {}] %6 out_sharding=<@m, [{"a"}, {}]> : $T
    %8 = sdy.named_computation<"halve">(%7, %half) out_shardings=[<@m, [{"a"}, {}]>]
        (%a: $T, %b: $T) {
      %c = stablehlo.multiply %a, %b : $T
      sdy.return %c : $T
    } : ($T, $T) -> $T
    %9 = sdy.data_flow_edge %8 sharding=<@m, [{"a"}, {}]> : $T
    %10 = sdy.propagation_barrier %9 allowed_direction=FORWARD : $T
    %11 = sdy.sharding_constraint %10 <@m, [{}, {}]> : $T
    return %11 : $T
  }
}""".replace("$T", "tensor<4x4xf32>")


@pytest.mark.skipif(
    jax.__version_info__ < (0, 11), reason="this jaxlib cannot write the collectives"
)
@pytest.mark.parametrize("count", [1, 4])
def test_shardy_ops(count):
    x = np.arange(16, dtype="f4").reshape(4, 4)
    devices = jax.devices()[:count]
    rows = jax.NamedSharding(jax.sharding.Mesh(devices, "a"), jax.P("a"))
    options = jax.extend.backend.get_compile_options(
        1, count, [[d.id for d in devices]]
    )
    text = SHARDY.replace("$N", str(count))
    if count == 1:
        for form in forms_of(text):
            assert_array_equal(tenon.compile(form)(x)[0], x / 2)
    executable = devices[0].client.compile_and_load(text, devices, options)
    (result,) = executable.execute([jax.device_put(x, rows)])
    assert_array_equal(result, x / 2)


needs_scaled_dots = pytest.mark.skipif(
    not hasattr(lax, "dot_general_ext"), reason="this JAX has no scaled products"
)
MATRIX_PRODUCT = (((1,), (0,)), ((), ()))


def integers(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape)


def assert_each_form_gives(expected, function, *arrays):
    assert_array_equal(jax.jit(function)(*arrays), expected)
    for form in forms_of(jax.jit(function).lower(*arrays).as_text()):
        assert_array_equal(tenon.compile(form)(*arrays)[0], expected)


@needs_scaled_dots
@pytest.mark.parametrize(
    ("blocks", "block_of_each"),
    [
        ({}, np.arange(16) // 4),
        ({"block_sizes": (6,)}, np.arange(16) // 6),
        (
            {"block_steps": (2,), "block_stride": (4,)},
            np.r_[0, 0, 1, 1, 0, 0, 1, 1, 2, 2, 3, 3, 2, 2, 3, 3],
        ),
    ],
)
def test_block_scaled_products(blocks, block_of_each):
    a, b = integers(-4, 5, 3, 16), integers(-4, 5, 16, 5)
    # Scaled, the left factor is far beyond the range of its type.
    a_scales, b_scales = 2.0 ** integers(8, 12, 3, 4), 2.0 ** integers(-3, 2, 2, 5)
    zeros = integers(-2, 3, 3, 4)
    left = (a - zeros[:, block_of_each]) * a_scales[:, block_of_each]

    def product(a, b, a_scales, zeros, b_scales):
        return lax.dot_general_ext(
            a,
            b,
            MATRIX_PRODUCT,
            preferred_element_type="f4",
            lhs_block_scaling=lax.BlockScaling(a_scales, zeros, **blocks),
            rhs_block_scaling=lax.BlockScaling(b_scales),
        )

    assert_each_form_gives(
        left @ (b * np.repeat(b_scales, 8, axis=0)),
        product,
        *(a.astype(jnp.float8_e4m3fn), b.astype(jnp.float4_e2m1fn)),
        *(
            a_scales.astype(jnp.float8_e8m0fnu),
            zeros.astype("i1"),
            b_scales.astype("f2"),
        ),
    )


@needs_scaled_dots
@pytest.mark.parametrize("stride", [1, 2])
def test_a_sparse_factor_is_scaled_as_it_is_stored(stride):
    a, stored = integers(-9, 9, 3, 16), integers(-9, 9, 4, 5)
    places, zeros = integers(0, 4, 4, 5), integers(1, 4, 2, 5)
    b = np.zeros((16, 5), int)
    for (row, column), place in np.ndenumerate(places):
        position = (row // stride * 4 + place) * stride + row % stride
        b[position, column] = 3 * (stored[row, column] - zeros[row // 2, column])

    def product(a, stored, places, zeros):
        return lax.dot_general_ext(
            a,
            stored,
            MATRIX_PRODUCT,
            preferred_element_type="i4",
            rhs_block_scaling=lax.BlockScaling(jnp.full_like(zeros, 3), zeros),
            rhs_sparsity=lax.StructuredSparsity(places, 1, 4, stride, dimension=0),
        )

    arrays = (x.astype("i1") for x in (a, stored, places, zeros))
    assert_each_form_gives(a @ b, product, *arrays)

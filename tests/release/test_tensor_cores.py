"""Pins the CUDA stand-in's mma, ldmatrix and cp.async to Triton's code and to CuTe's tables.

Both are proven on hardware, and neither needs a GPU here. `scripts/release-check tensor_cores`
installs them and puts the stand-in on the loader's path.
"""

import ast
import ctypes
import importlib.util
import os
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pycute
import pytest
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

os.environ["TRITON_DISABLE_LINE_INFO"] = "1"

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "s8": np.int8,
}
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8


@pytest.fixture(scope="module")
def launch():
    """A function that runs the entry `kernel` on arrays, and writes back what it leaves in them."""
    driver = ctypes.CDLL("libcuda.so.1")
    assert hasattr(driver, "cudaStandinLastDiagnosis"), (
        "this driver is not the stand-in"
    )

    def call(name, *arguments):
        assert getattr(driver, name)(*arguments) == 0, name

    def create(name, *arguments):
        handle = ctypes.c_void_p()
        call(name, ctypes.byref(handle), *arguments)
        return handle

    def run(ptx, arrays, *, scalars=(), grid=(1, 1), threads=32, shared_bytes=0):
        function = create(
            "cuModuleGetFunction", create("cuModuleLoadData", ptx.encode()), b"kernel"
        )
        call(
            "cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes
        )
        hosts = [
            (ctypes.c_void_p(a.ctypes.data), ctypes.c_size_t(a.nbytes)) for a in arrays
        ]
        buffers = [create("cuMemAlloc_v2", size) for _, size in hosts]
        for buffer, (host, size) in zip(buffers, hosts, strict=True):
            call("cuMemcpyHtoD_v2", buffer, host, size)
        # Triton's kernels end in two pointers to scratch memory, which these do not use.
        values = [
            *buffers,
            *map(ctypes.c_int32, scalars),
            ctypes.c_void_p(),
            ctypes.c_void_p(),
        ]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        call(
            "cuLaunchKernel",
            function,
            *grid,
            1,
            threads,
            1,
            1,
            shared_bytes,
            None,
            pointers,
            None,
        )
        for buffer, (host, size) in zip(buffers, hosts, strict=True):
            call("cuMemcpyDtoH_v2", host, buffer, size)

    call("cuInit", 0)
    call("cuCtxSetCurrent", create("cuDevicePrimaryCtxRetain", 0))
    return run


@triton.jit
def kernel(
    a,
    b,
    c,
    m,
    n,
    k,
    TILE: tl.constexpr,
    DEPTH: tl.constexpr,
    FLIP_A: tl.constexpr,
    FLIP_B: tl.constexpr,
):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros(
        (TILE, TILE), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32
    )
    for start in range(0, k, DEPTH):
        across = start + tl.arange(0, DEPTH)[None, :]
        down = start + tl.arange(0, DEPTH)[:, None]
        left = a + (across * m + rows if FLIP_A else rows * k + across)
        right = b + (columns * k + down if FLIP_B else down * n + columns)
        total = tl.dot(
            tl.load(left, (rows < m) & (across < k), 0),
            tl.load(right, (down < k) & (columns < n), 0),
            total,
            out_dtype=total.dtype,
        )
    tl.store(
        c + rows * n + columns, total.to(c.dtype.element_ty), (rows < m) & (columns < n)
    )


def triton_product(launch, a, b, result_type, *, tile=64, flip_a=False, flip_b=False):
    """Returns Triton's a @ b and its PTX. A flipped operand is stored by columns."""
    names = {
        "float16": "fp16",
        "bfloat16": "bf16",
        "float32": "fp32",
        "int8": "i8",
        "int32": "i32",
    }
    (m, k), n = a.shape, b.shape[1]
    arrays = [(a.T if flip_a else a).copy(), (b.T if flip_b else b).copy()]
    arrays.append(np.zeros((m, n), result_type))
    constants = {"TILE": tile, "DEPTH": 64, "FLIP_A": flip_a, "FLIP_B": flip_b}
    types = (
        ["*" + names[x.dtype.name] for x in arrays] + ["i32"] * 3 + ["constexpr"] * 4
    )
    aligned = {(i,): [["tt.divisibility", 16]] for i in range(6)}
    compiled = triton.compile(
        ASTSource(
            kernel, dict(zip(kernel.arg_names, types, strict=True)), constants, aligned
        ),
        target=GPUTarget("cuda", 80, 32),
        options={"num_warps": 4, "num_stages": 3},
    )
    ptx = compiled.asm["ptx"]
    launch(
        ptx,
        arrays,
        scalars=(m, n, k),
        grid=(-(-m // tile), -(-n // tile)),
        threads=128,
        shared_bytes=compiled.metadata.shared,
    )
    return arrays[2], ptx


def integers(seed, shape, dtype):
    """Every factor's type holds these exactly, and f32 their sums of products."""
    return np.random.default_rng(seed).integers(-128, 128, shape).astype(dtype)


def exact_product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@pytest.mark.parametrize(
    "flip_a, flip_b", [(False, False), (False, True), (True, False)]
)
@pytest.mark.parametrize(
    "factor, shape", [("f16", "k16"), ("bf16", "k16"), ("tf32", "k8"), ("s8", "k32")]
)
def test_tritons_product_is_numpys(launch, factor, shape, flip_a, flip_b):
    # No extent is a multiple of the tile, so the copies at the edges fill with zeros.
    a, b = (
        integers(0, (80, 336), DTYPES[factor]),
        integers(1, (336, 112), DTYPES[factor]),
    )
    total = np.int32 if factor == "s8" else np.float32
    result, ptx = triton_product(launch, a, b, total, flip_a=flip_a, flip_b=flip_b)
    assert re.search(
        rf"mma\.sync\.aligned\.m16n8{shape}\.row\.col\S*\.{factor}\.{factor}\.", ptx
    )
    assert "cp.async.wait_group" in ptx
    if factor in ("f16", "bf16"):
        assert "ldmatrix" in ptx and (".trans" in ptx) == (flip_a or not flip_b)
    np.testing.assert_array_equal(result, exact_product(a, b))


@pytest.mark.parametrize("factor", ["f16", "bf16"])
def test_tritons_large_tiles_and_narrow_results(launch, factor):
    """These need more than 48 KB of shared memory, and convert their totals in pairs."""
    dtype = DTYPES[factor]
    a, b = integers(2, (144, 208), dtype) / dtype(64), integers(3, (208, 128), dtype)
    result, ptx = triton_product(launch, a, b, dtype, tile=128)
    assert f"cvt.rn.{factor}x2.f32" in ptx
    np.testing.assert_array_equal(
        result, exact_product(a, b).astype(np.float32).astype(dtype)
    )


def cute_table(header, atom, member):
    """The layout `member` of CuTe's traits for `atom`, as an array indexed by lane and value."""
    package = Path(importlib.util.find_spec("cutlass_library").origin).parent
    text = (package / "source/include/cute/atom" / header).read_text()
    while True:
        base, body = re.search(
            rf"struct \w+<{atom}>\s*(?::\s*\w+<(\w+)>)?\s*\{{(.*?)\}};", text, re.DOTALL
        ).groups()
        if found := re.search(rf"using {member}\s*=\s*(.*?);", body, re.DOTALL):
            break
        atom = base
    layout = found[1]
    if not layout.startswith("Layout"):
        layout = re.search(rf"using {layout}\s*=\s*(.*?);", text, re.DOTALL)[1]
    nested = re.sub(r"[A-Za-z_\s]", "", layout).replace("<", "(").replace(">", ")")
    layout = pycute.Layout(*ast.literal_eval(nested))
    values = range(pycute.size(layout) // 32)
    return np.array([[layout(lane, value) for value in values] for lane in range(32)])


def warp_kernel(registers, body):
    """PTX that runs `body` on the registers %a0, %b0 and so on, of which it has arrays by lane."""
    start = end = ""
    for name, count in registers.items():
        start += f""".reg .b32 %{name}<{count}>; .reg .b64 %at_{name};
            ld.param.u64 %at_{name}, [{name}]; mad.wide.u32 %at_{name}, %lane, {4 * count}, %at_{name};"""
        for i in range(count):
            start += f"ld.global.b32 %{name}{i}, [%at_{name}+{4 * i}];"
            end += f"st.global.b32 [%at_{name}+{4 * i}], %{name}{i};"
    lists = {
        name: "{" + ",".join(f"%{name}{i}" for i in range(count)) + "}"
        for name, count in registers.items()
    }
    return f""".version 8.0\n.target sm_80\n.address_size 64
        .visible .entry kernel({", ".join(f".param .u64 {name}" for name in registers)}) {{
        .reg .b32 %lane; mov.u32 %lane, %tid.x; {start} {body.format(**lists)} {end} ret; }}"""


@pytest.mark.parametrize(
    "factor, depth",
    [
        ("f16", 8),
        ("f16", 16),
        ("bf16", 8),
        ("bf16", 16),
        ("tf32", 4),
        ("tf32", 8),
        ("s8", 16),
        ("s8", 32),
    ],
)
def test_mma_has_cutes_layouts(launch, factor, depth):
    total, total_type = ("s32", np.int32) if factor == "s8" else ("f32", np.float32)
    atom = f"SM80_16x8x{depth}_{total}{factor}{factor}{total}_TN".upper().replace(
        "X", "x"
    )
    # CuTe numbers the elements of A (m by k), B (n by k) and C (m by n) by columns.
    a, b = (
        integers(4, (16, depth), DTYPES[factor]),
        integers(5, (8, depth), DTYPES[factor]),
    )
    c = integers(6, (16, 8), total_type)
    tables = [
        cute_table("mma_traits_sm80.hpp", atom, name + "Layout") for name in "ABC"
    ]
    fragments = [
        matrix.ravel("F")[table]
        for matrix, table in zip((a, b, c), tables, strict=True)
    ]
    instruction = (
        f"mma.sync.aligned.m16n8k{depth}.row.col.{total}.{factor}.{factor}.{total}"
    )
    registers = {
        name: fragment.nbytes // 128
        for name, fragment in zip("abc", fragments, strict=True)
    }
    launch(warp_kernel(registers, instruction + " {c}, {a}, {b}, {c};"), fragments)
    np.testing.assert_array_equal(
        fragments[2], (exact_product(a, b.T) + c).ravel("F")[tables[2]]
    )


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_ldmatrix_has_cutes_layouts(launch, count, transposed):
    atom = f"SM75_U16x{2 * count}_LDSM_T" if transposed else f"SM75_U32x{count}_LDSM_N"
    # These tables number bits. Each 16-bit element here holds the number of its first.
    rows, expected = (
        cute_table("copy_traits_sm75.hpp", atom, side)[:, ::16].astype(np.uint16)
        for side in ("SrcLayout", "DstLayout")
    )
    loaded = np.zeros_like(expected)
    body = f""".shared .align 16 .b8 tile[512]; .reg .b32 %row;
        mov.u32 %row, tile; mad.lo.u32 %row, %lane, 16, %row; st.shared.v4.b32 [%row], {{a}};
        bar.sync 0; ldmatrix.sync.aligned.m8n8.x{count}{".trans" * transposed}.shared.b16 {{b}}, [%row];"""
    launch(warp_kernel({"a": 4, "b": count}, body), [rows, loaded])
    np.testing.assert_array_equal(loaded, expected)

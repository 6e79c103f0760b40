"""Builds ahead-of-time libraries with the command and `cc`, and calls them."""

import ctypes
import os
import subprocess

import numpy as np
import tenon

CC = os.environ.get("CC", "cc")
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]

SHIM = """
#include "model.h"
size_t scratch_bytes(TenonPool* pool) {
  return model_SCRATCH_BYTES(tenon_pool_threads(pool));
}
const TenonArrayInfo* argument(int i) { return model_arguments() + i; }
const TenonArrayInfo* result(int i) { return model_results() + i; }
"""


class ArrayInfo(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_char_p),
        ("rank", ctypes.c_int),
        ("dims", ctypes.POINTER(ctypes.c_int64)),
        ("minor_to_major", ctypes.POINTER(ctypes.c_int64)),
        ("bytes", ctypes.c_size_t),
        ("alignment", ctypes.c_size_t),
        ("donor", ctypes.c_int),
    ]


class Refused(Exception):
    pass


def run(*command, **options):
    result = subprocess.run(
        command, capture_output=True, text=True, check=False, **options
    )
    if result.returncode != 0:
        raise Refused(result.stderr)
    return result.stdout


def aot(folder, program, *options, name="model"):
    """`program` is text or a path. The command finds no other tool to run."""
    folder.mkdir(exist_ok=True)
    if isinstance(program, str):
        (folder / "program.mlir").write_text(program)
        program = folder / "program.mlir"
    command = tenon.prefix() / "bin" / "tenon"
    names = ("--name", name, "--out", folder)
    run(command, "aot", program, *names, *options, env={"PATH": "/nowhere"})


def link(folder, source, *options):
    (folder / "main.c").write_text(source)
    libraries = ("-L.", *options, "-lm", "-pthread")
    run(CC, "-std=c11", *STRICT, "main.c", *libraries, "-o", "main", cwd=folder)
    return folder / "main"


def addresses(arrays):
    return (ctypes.c_void_p * len(arrays))(*(a.ctypes.data for a in arrays))


class Library:
    """A program, linked into a shared library."""

    def __init__(self, folder, program, *options):
        aot(folder, program, *options)
        flags = ("-shared", "-fPIC", "-Wl,-z,text,-z,defs,-u,model_run", "-lmodel")
        self.c = c = ctypes.CDLL(link(folder, SHIM, *flags))
        pointer, size = ctypes.c_void_p, ctypes.c_size_t
        c.model_run.argtypes = [pointer, pointer, pointer, size, pointer]
        c.model_run.restype = ctypes.c_char_p
        c.tenon_pool_create.restype = pointer
        c.tenon_pool_destroy.argtypes = c.scratch_bytes.argtypes = [pointer]
        c.scratch_bytes.restype = size
        c.argument.restype = c.result.restype = ctypes.POINTER(ArrayInfo)

    def run(self, arguments, results, pool=None):
        """Fills the results, and checks that scratch memory is used within bounds."""
        size = self.c.scratch_bytes(pool)
        memory = np.full(size + 8192, 0xA5, np.uint8)
        start = 64 + -memory.ctypes.data % 64
        scratch = memory.ctypes.data + start
        buffers = addresses(arguments), addresses(results)
        if error := self.c.model_run(*buffers, scratch, size, pool):
            raise Refused(error.decode())
        assert (memory[:start] == 0xA5).all() and (memory[start + size :] == 0xA5).all()
        return results

    def results_like(self, wanted, *arguments, threads=1):
        pool = self.c.tenon_pool_create(threads)
        results = [np.zeros(np.shape(w), np.asarray(w).dtype) for w in wanted]
        self.run([np.asarray(a, order="C") for a in arguments], results, pool)
        self.c.tenon_pool_destroy(pool)
        return results

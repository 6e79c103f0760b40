/* Scheduled kernels: what core hands to a plugin's `compile`. C99.
 *
 * A function is a flat list of instructions in execution order. An instruction's position is the
 * name of its value, and its operands are positions of earlier instructions in the same or an
 * enclosing block. Control flow is structured, and memory is only reached as a handle plus an
 * index, so a function renders to LLVM IR, SPIR-V or C alike.
 *
 * Values have type BOOL, I8 to I64, U8 to U64, F32 or F64; core expands every other type and all
 * math functions. A value has 1 (a scalar) to TENON_MAX_LANES lanes, any number, possibly more than
 * a register holds. A device whose `vector_bytes` is 0 sees scalars only, and no RAMP, SPLAT,
 * SHUFFLE, GATHER or mask.
 *
 * On a device with a `subgroup_size`, a task is a group of threads that each run the whole kernel
 * with values and variables of their own. Such a device sees the opcodes from THREAD to
 * COMPARE_EXCHANGE, and no SCRATCH, PREFETCH or subroutine. Its memories start at multiples of 16
 * bytes, and a binding may be accessed up to its size rounded up to 4. No other device sees those
 * opcodes. */
#ifndef TENON_KERNEL_H_
#define TENON_KERNEL_H_

#include "tenon_types.h"

#define TENON_MAX_LANES 64

/* Operands are listed in parentheses; `imm` is the instruction's immediate. */
typedef enum TenonOpcode {
  /* Values */
  TENON_OP_CONSTANT = 0, /* Every lane holds the low bits of imm. */
  TENON_OP_TASK = 1,     /* I64: which of the dispatch's tasks this is. Kernels only. */
  TENON_OP_ARGUMENT = 2, /* The scalar argument number imm. Subroutines only. */
  TENON_OP_RAMP = 3,     /* The integers 0, 1, 2... */
  TENON_OP_SPLAT = 4,    /* (scalar) */
  /* (a, b), of equal lanes: lane i is lane operands[imm + i] of a followed by b. */
  TENON_OP_SHUFFLE = 5,

  /* Memory. It is untyped: an index is a scalar I64 that counts elements of the type accessed,
   * which is never BOOL. An access is aligned to one element unless it says more. Core keeps it in
   * bounds, except for lanes whose mask is false: those must not be touched, and read as zero. */
  TENON_OP_BINDING = 6, /* The binding (of a subroutine: the memory argument) number imm. */
  TENON_OP_SCRATCH = 7, /* imm bytes, uninitialised and private to the task. Kernels only. */
  TENON_OP_LOAD = 8,    /* (memory, index [, mask]): lane i is element index + i * imm. */
  TENON_OP_STORE = 9,   /* (memory, index, value): lane i goes to element index + i * imm. */
  /* (memory, index, offsets [, mask]): lane i is element index + offsets[i], an I32 or I64. */
  TENON_OP_GATHER = 10,
  TENON_OP_PREFETCH = 11, /* (memory, index): a hint, which may be out of bounds. */

  /* Variables */
  TENON_OP_VARIABLE = 12, /* (initial value), assigned each time that control passes here. */
  TENON_OP_GET = 13,      /* (variable) */
  TENON_OP_SET = 14,      /* (variable, value) */

  /* Control. FOR, LOOP and IF open a block that the matching END closes. */
  TENON_OP_FOR = 15,   /* (begin, end): an I64 that rises by imm > 0 while it is below end. */
  TENON_OP_LOOP = 16,  /* Repeats until a BREAK. */
  TENON_OP_BREAK = 17, /* (scalar condition): if true, leaves the innermost FOR or LOOP. */
  TENON_OP_IF = 18,    /* (scalar condition) */
  TENON_OP_END = 19,
  /* (memories..., scalars...): runs the subroutine that is function imm of the module. Its
   * memory arguments may overlap. A subroutine calls nothing. */
  TENON_OP_CALL = 20,

  /* Arithmetic, lane by lane, on operands of the instruction's own type and lanes. Integers wrap.
   * Floats follow IEEE 754: nearest-even rounding, subnormals kept, no contraction into FMA. */
  TENON_OP_ADD = 21,
  TENON_OP_SUB = 22,
  TENON_OP_MUL = 23,
  TENON_OP_DIV = 24, /* Integers: truncates; never by zero, and never overflows. */
  TENON_OP_REM = 25, /* C's % under DIV's guarantees, or fmod. */
  TENON_OP_MIN = 26, /* a < b ? a : b */
  TENON_OP_MAX = 27, /* a > b ? a : b */
  TENON_OP_FMA = 28, /* Floats: a * b + c, rounded once. */
  TENON_OP_SQRT = 29,
  TENON_OP_FLOOR = 30,
  TENON_OP_ROUND = 31, /* To the nearest integer, ties to even. */
  TENON_OP_AND = 32,   /* AND, OR and XOR take integers and BOOL. */
  TENON_OP_OR = 33,
  TENON_OP_XOR = 34,
  TENON_OP_SHL = 35, /* The amount is below the width, here and in SHR. */
  TENON_OP_SHR = 36, /* Arithmetic for signed types. */
  TENON_OP_CLZ = 37, /* Of zero: the width. */
  TENON_OP_POPCOUNT = 38,

  /* Comparisons of two numbers (not BOOLs) give BOOL. With a NaN, only NE is true. */
  TENON_OP_EQ = 39,
  TENON_OP_NE = 40,
  TENON_OP_LT = 41,
  TENON_OP_LE = 42,
  TENON_OP_SELECT = 43, /* (condition, if true, if false), all of equal lanes. */
  /* (value): C's cast, never to BOOL. A float out of an integer's range gives any value. If the
   * device's `element_types` has F16, values pass through it between F32 and a BITCAST to U16.
   * With `converts_bf16`, they pass through BF16 from F32 to such a BITCAST. */
  TENON_OP_CONVERT = 44,
  TENON_OP_BITCAST = 45, /* (value): the same bits, in a type of the same width. */

  /* Groups of threads. A subgroup is `subgroup_size` threads with consecutive numbers. */
  TENON_OP_THREAD = 46, /* I64: which of the task's threads this is. */
  /* The task's shared memory from byte imm on, uninitialised. Two of these may overlap. */
  TENON_OP_SHARED = 47,
  /* Waits for all the task's threads, which then see all that each stored before, in any memory. */
  TENON_OP_BARRIER = 48,
  /* (value, member): the scalar U32 `value` of the subgroup's thread number `member`, a U32 below
   * `subgroup_size`. All threads of the subgroup reach it together. */
  TENON_OP_EXCHANGE = 49,
  /* (binding, index, scalar): atomically combines an element with the scalar by opcode imm: ADD,
   * MIN, MAX, AND, OR or XOR of 32- or 64-bit integers, or ADD of floats, which may flush
   * subnormals. It has no value and orders no other access. */
  TENON_OP_ATOMIC = 50,
  /* (binding, index, expected, desired): atomically stores `desired` if the U32 or U64 element is
   * `expected`. Its value is what the element was. */
  TENON_OP_COMPARE_EXCHANGE = 51,

  /* Since 1.1, for a device with `can_poll`. (binding): its first U32, which another thread may
   * change meanwhile. It is read afresh each time, and orders no other access. */
  TENON_OP_POLL = 52,
  /* Since 1.1. (totals, a, b): a and b are U32s that each hold a group of factors, of the
   * TenonDotKind imm, with the first in the low bits. It adds the products of a lane's groups to
   * that lane's total. It has `vector_bytes` / 4 lanes, and a kind that is in `dot_kinds`. */
  TENON_OP_DOT = 53,

  /* Since 1.1, for a device with `copies_ahead`. (shared memory, index, binding, index, condition):
   * starts to copy the instruction's lanes, 16 bytes that are aligned to 16 at both ends. If the
   * scalar condition is false it writes zeros, and reads nothing. The kernel does not write the
   * binding. The destination holds any value until the thread has awaited the copy, which then
   * counts as its store. */
  TENON_OP_COPY_AHEAD = 54,
  /* Makes one batch, which may be empty, of the thread's copies that are in none yet. */
  TENON_OP_BATCH_COPIES = 55,
  /* Waits for all but the thread's last imm batches. imm is from 0 to 7. */
  TENON_OP_AWAIT_COPIES = 56,

  /* Since 1.1, for the device's matrix_shapes[imm]. A fragment is a matrix whose elements are dealt
   * evenly to the threads of a subgroup, in any fixed way that the device likes. All of those
   * threads reach these instructions together, with the same memory, index and strides. A CONSTANT
   * fills a fragment of totals.
   *
   * In memory, element (i, j) lies at index + i * row stride + j * column stride. The strides are
   * I64 constants: one is 1, and the other and the index are multiples of 16 bytes. */
  /* (shared memory, index, row stride, column stride): a fragment of factors, packed into U32s. A
   * TF32 factor is an F32 whose low 13 bits are 0. */
  TENON_OP_MATRIX_LOAD_LEFT = 57,
  TENON_OP_MATRIX_LOAD_RIGHT = 58,
  /* (totals, left, right): totals + left x right. Products are exact, and sums of floats may be
   * taken in any fixed order and round toward zero. */
  TENON_OP_MATRIX_MULTIPLY = 59,
  /* (shared memory, index, row stride, totals), with a column stride of 1. */
  TENON_OP_MATRIX_STORE = 60
} TenonOpcode;

typedef enum TenonDotKind {
  TENON_DOT_I16 = 0,   /* Pairs of I16, and I32 totals, which wrap. */
  TENON_DOT_U8_I8 = 1, /* Four U8s in a and four I8s in b, and I32 totals, which wrap. */
  /* Pairs of BF16, and F32 totals. The sums may round in any order, and subnormal factors and
   * totals may count as zero. */
  TENON_DOT_BF16 = 2
} TenonDotKind;

typedef struct TenonInstruction {
  uint16_t opcode;       /* A TenonOpcode. */
  uint8_t type;          /* The TenonType of the result, or of the element stored or prefetched. */
  uint8_t lanes;         /* Likewise; 0 where there is no value. */
  int16_t operand_count; /* The operands are function->operands[first_operand...]. */
  /* Of a LOAD or STORE, if not 0: its first lane's address is a multiple of this many bytes. */
  int16_t alignment;
  int64_t first_operand;
  int64_t immediate;
} TenonInstruction;

/* Since 1.1. How much a function repays the time to optimise it. A plugin may ignore this. */
typedef enum TenonEffort {
  TENON_EFFORT_FULL = 0,
  TENON_EFFORT_LOW = 1, /* It seldom runs, or spends nearly all of its time in subroutines. */
  TENON_EFFORT_NONE = 2 /* It takes about as long as its dispatch, however poor its code. */
} TenonEffort;

/* A kernel, which commands dispatch, or a subroutine, which kernels call. */
typedef struct TenonFunction {
  size_t struct_size;
  const char* name; /* A C identifier, unique in the module. */
  const TenonInstruction* instructions;
  size_t instruction_count;
  const int32_t* operands;
  int32_t is_subroutine;
  int32_t binding_count;
  /* A subroutine's scalar arguments, all I64. A kernel has none. */
  int32_t argument_count;
  /* Where tasks are groups: their threads, a multiple of `subgroup_size`, and shared memory. */
  int32_t group_size;
  int64_t shared_bytes;
  /* Since 1.1. */
  int64_t effort; /* A TenonEffort. */
} TenonFunction;

/* All the code of one program. A subroutine comes before its callers. */
typedef struct TenonModule {
  size_t struct_size;
  const TenonFunction* const* functions;
  size_t function_count;
} TenonModule;

#endif /* TENON_KERNEL_H_ */

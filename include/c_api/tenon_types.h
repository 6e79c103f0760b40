/* Types that frameworks (tenon.h) and plugins (tenon_plugin.h) share. C99. */
#ifndef TENON_TYPES_H_
#define TENON_TYPES_H_

#include <stddef.h>
#include <stdint.h>

#define TENON_EXPORT __attribute__((visibility("default")))

/* Why a call failed. The numbers are those of Abseil and gRPC. */
typedef enum TenonCode {
  TENON_OK = 0,
  TENON_CANCELLED = 1,
  TENON_UNKNOWN = 2,
  TENON_INVALID_ARGUMENT = 3,
  TENON_DEADLINE_EXCEEDED = 4,
  TENON_NOT_FOUND = 5,
  TENON_ALREADY_EXISTS = 6,
  TENON_PERMISSION_DENIED = 7,
  TENON_RESOURCE_EXHAUSTED = 8,
  TENON_FAILED_PRECONDITION = 9,
  TENON_ABORTED = 10,
  TENON_OUT_OF_RANGE = 11,
  TENON_UNIMPLEMENTED = 12,
  TENON_INTERNAL = 13,
  TENON_UNAVAILABLE = 14,
  TENON_DATA_LOSS = 15
} TenonCode;

/* A code and a message. Where a function returns one, null means success. */
typedef struct TenonError TenonError;

/* Element types. In memory, a type of under 8 bits takes the low bits of one byte: Tenon ignores
 * the other bits when it reads and clears them when it writes. A bool is a byte holding 0 or 1, a
 * tf32 is stored as an f32, and a token takes no memory. */
typedef enum TenonType {
  TENON_TYPE_INVALID = 0,
  TENON_TYPE_BOOL = 1,
  TENON_TYPE_I2 = 2,
  TENON_TYPE_I4 = 3,
  TENON_TYPE_I8 = 4,
  TENON_TYPE_I16 = 5,
  TENON_TYPE_I32 = 6,
  TENON_TYPE_I64 = 7,
  TENON_TYPE_U2 = 8,
  TENON_TYPE_U4 = 9,
  TENON_TYPE_U8 = 10,
  TENON_TYPE_U16 = 11,
  TENON_TYPE_U32 = 12,
  TENON_TYPE_U64 = 13,
  TENON_TYPE_F16 = 14,
  TENON_TYPE_BF16 = 15,
  TENON_TYPE_TF32 = 16,
  TENON_TYPE_F32 = 17,
  TENON_TYPE_F64 = 18,
  TENON_TYPE_F8E3M4 = 19,
  TENON_TYPE_F8E4M3 = 20,
  TENON_TYPE_F8E4M3FN = 21,
  TENON_TYPE_F8E4M3FNUZ = 22,
  TENON_TYPE_F8E4M3B11FNUZ = 23,
  TENON_TYPE_F8E5M2 = 24,
  TENON_TYPE_F8E5M2FNUZ = 25,
  TENON_TYPE_F8E8M0FNU = 26,
  TENON_TYPE_F6E2M3FN = 27,
  TENON_TYPE_F6E3M2FN = 28,
  TENON_TYPE_F4E2M1FN = 29,
  TENON_TYPE_C64 = 30,
  TENON_TYPE_C128 = 31,
  TENON_TYPE_TOKEN = 32,
  TENON_TYPE_F8E5M3FNU = 33 /* Since 1.1. */
} TenonType;

/* The numeric rules of tenon_kernel.h that a device may be unable to keep, as bits. */
typedef enum TenonDeviation {
  /* Subnormal operands and results may become zero. */
  TENON_DEVIATION_SUBNORMALS = 1,
  /* NaN, infinity and the sign of zero may be lost, and ties may round either way. */
  TENON_DEVIATION_SPECIAL_VALUES = 2,
  /* A float DIV or SQRT may be up to 3 units in the last place from the exact result. */
  TENON_DEVIATION_DIVISION = 4,
  /* FMA may round its product if that, or an operand, is close to overflow or underflow. */
  TENON_DEVIATION_FMA_RANGE = 8
} TenonDeviation;

#define TENON_MAX_MATRIX_SHAPES 8

/* Since 1.1. What a matrix unit does at once: it adds the product of a `rows` by `depth` matrix and
 * a `depth` by `columns` one to its totals. Each size is a power of two up to 64, and covers at
 * least 16 bytes of factors. A thread's share of each matrix is from 1 to 64 words. */
typedef struct TenonMatrixShape {
  int32_t factor_type; /* F16, BF16 or TF32, with F32 totals; or I8, with I32 totals, which wrap. */
  int32_t rows;
  int32_t columns;
  int32_t depth;
} TenonMatrixShape;

/* Figures are nominal: derived, never timed, so that compilation is deterministic. */
typedef struct TenonDeviceDescription {
  size_t struct_size;
  char name[128];  /* For people. */
  char target[64]; /* What `compile` takes to generate code for this device. */
  /* Differs whenever `compile` could give other code for the same module and target. */
  char fingerprint[128];
  uint64_t element_types; /* Bit t is set if kernels may use TenonType t. */
  uint64_t memory_bytes;
  double flops_per_second; /* f32, with all units busy. */
  double bytes_per_second;
  int32_t parallel_units;   /* Tasks that run at once. */
  int32_t vector_bytes;     /* The width of a vector register, or 0 to get scalar kernels. */
  int32_t vector_registers; /* How many there are. */
  int32_t has_fast_fma;     /* If 0, dots multiply and add; math functions still use FMA. */
  int64_t cache_bytes;      /* The largest cache that a unit has to itself, or 0. */
  /* These three are 0 unless tasks are groups of threads, as on a GPU (see tenon_kernel.h). There
   * a unit is a multiprocessor, and `vector_bytes` is the widest access of one thread. */
  int32_t subgroup_size;  /* A power of two, from 4 to 128. */
  int32_t max_group_size; /* A power of two, at least 128. */
  int64_t shared_bytes;   /* The most that one task may use, at least 32 KiB. */
  /* If not 0: how many trips, of all its loops together, one thread of a task can be sure to make.
   * Core cuts work up to fit. Where the trips depend on data it cannot, so a plugin must fail a
   * segment whose kernel was cut short. */
  int64_t max_loop_trips;
  uint64_t deviations; /* The TenonDeviation bits that apply. */
  /* Since 1.1. Not 0 if kernels may use TENON_OP_POLL, by which a long loop learns that its run is
   * cancelled. It needs the host's memory. Otherwise core cuts such a loop into several dispatches.
   */
  int64_t can_poll;
  /* Since 1.1. Bit k is set if kernels may use TENON_OP_DOT with the TenonDotKind k. */
  uint64_t dot_kinds;
  /* Since 1.1. Not 0 if TENON_OP_CONVERT may round an F32 to BF16. */
  int32_t converts_bf16;
  /* Since 1.1, where tasks are groups. Not 0 if kernels may use the opcodes from COPY_AHEAD to
   * AWAIT_COPIES. */
  int32_t copies_ahead;
  /* Since 1.1, where tasks are groups: the shapes of the MATRIX opcodes, the preferred one first.
   * The list ends at the first whose `factor_type` is 0. */
  TenonMatrixShape matrix_shapes[TENON_MAX_MATRIX_SHAPES];
} TenonDeviceDescription;

#endif /* TENON_TYPES_H_ */

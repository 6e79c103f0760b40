/* Builds computations op by op, without text. C99. The conventions are those of tenon.h.
 *
 * Nothing needs checking until `tenon_builder_build`: a call that fails gives null, the builder
 * keeps the first error, and later calls do nothing. One thread at a time may use a builder. */
#ifndef TENON_BUILDER_H_
#define TENON_BUILDER_H_

#include "tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TenonBuilder TenonBuilder;
/* An array in the making. It belongs to its builder, and lives as long. */
typedef struct TenonValue TenonValue;

typedef enum TenonAttributeKind {
  TENON_ATTRIBUTE_INTEGER = 0,  /* `integer`. Also for booleans. */
  TENON_ATTRIBUTE_INTEGERS = 1, /* `count` int64_t at `data`. */
  TENON_ATTRIBUTE_FLOAT = 2,    /* `number`. */
  TENON_ATTRIBUTE_STRING = 3,   /* `count` bytes at `data`. Also for enumerators, such as "GE". */
  TENON_ATTRIBUTE_TABLE = 4     /* `count` int64_t at `data`, in rows of `integer`. */
} TenonAttributeKind;

/* Names are those of the StableHLO specification, in which the fields of a struct such as
 * dot_dimension_numbers are attributes of their own. */
typedef struct TenonAttribute {
  const char* name;
  int32_t kind; /* A TenonAttributeKind. */
  int64_t integer;
  double number;
  const void* data;
  size_t count;
} TenonAttribute;

typedef struct TenonOp {
  size_t struct_size;
  const char* name; /* StableHLO's or CHLO's, such as "dot_general", or "call". */
  const TenonValue* const* operands;
  size_t operand_count;
  const TenonAttribute* attributes;
  size_t attribute_count;
  /* The op's regions, or its callee. They see nothing of the builder, so `if` and `case` pass their
   * operands after the first to the branch. */
  const TenonComputation* const* computations;
  size_t computation_count;
  /* Needed only where the rest does not determine them, as for reshape, convert and iota. */
  const TenonShape* result_shapes;
  size_t result_count;
} TenonOp;

TENON_EXPORT TenonError* tenon_builder_create(const char* name, TenonBuilder** builder);
TENON_EXPORT void tenon_builder_destroy(TenonBuilder* builder);

/* Where errors and reports say that the next ops come from, such as "model.R:12". By default, and
 * after null, that is the builder's name and the op's number. */
TENON_EXPORT void tenon_builder_set_location(TenonBuilder* builder, const char* location);

/* Adds the next parameter, which takes arguments in the shape's layout. `name` may be null. */
TENON_EXPORT const TenonValue* tenon_builder_parameter(TenonBuilder* builder,
                                                       const TenonShape* shape, const char* name,
                                                       int32_t donated);
/* Copies `data`, which is dense in the shape's layout. */
TENON_EXPORT const TenonValue* tenon_builder_constant(TenonBuilder* builder,
                                                      const TenonShape* shape, const void* data);
/* Gives the op's first result, or null if it has none. */
TENON_EXPORT const TenonValue* tenon_builder_op(TenonBuilder* builder, const TenonOp* op);

/* The next result of the same op, or null after the last. */
TENON_EXPORT const TenonValue* tenon_value_next(const TenonValue* value);
TENON_EXPORT const TenonShape* tenon_value_shape(const TenonValue* value);

/* Gives the computation of these results, or the first error. A builder builds once. */
TENON_EXPORT TenonError* tenon_builder_build(TenonBuilder* builder,
                                             const TenonValue* const* results, size_t result_count,
                                             TenonComputation** computation);

typedef enum TenonReducer {
  TENON_REDUCER_ADD = 0,
  TENON_REDUCER_MULTIPLY = 1,
  TENON_REDUCER_MAX = 2,
  TENON_REDUCER_MIN = 3,
  TENON_REDUCER_AND = 4,
  TENON_REDUCER_OR = 5,
  TENON_REDUCER_GREATER_OR_EQUAL = 6 /* Gives a bool, as select_and_scatter wants. */
} TenonReducer;

/* The computation that applies a TenonReducer to two scalars of a TenonType. */
TENON_EXPORT TenonError* tenon_computation_reducer(int32_t reducer, int32_t type,
                                                   TenonComputation** computation);

#ifdef __cplusplus
}
#endif

#endif /* TENON_BUILDER_H_ */

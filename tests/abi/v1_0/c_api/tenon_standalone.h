/* The extension by which a plugin turns a whole program into a library that runs without Tenon.
 * C99. The tables hold no pointers, so a library can carry them as they are. */
#ifndef TENON_STANDALONE_H_
#define TENON_STANDALONE_H_

#include "tenon_plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A parameter or a result: a dense array. */
typedef struct TenonStandalonePort {
  const char* name; /* Any text. */
  const char* type; /* StableHLO's name for its elements, such as "f32". */
  const int64_t* dims;
  const int64_t* minor_to_major; /* Its axes, from the fastest varying in memory. */
  int32_t rank;
  int32_t donor; /* Of a result: the parameter whose memory it may share. Otherwise -1. */
  uint64_t bytes;
  uint64_t alignment; /* That of an element. */
} TenonStandalonePort;

typedef enum TenonSpace {
  TENON_SPACE_PARAMETER = 0,
  TENON_SPACE_RESULT = 1,
  TENON_SPACE_CONSTANTS = 2,
  TENON_SPACE_ARENA = 3
} TenonSpace;

/* A range of memory. Offsets are multiples of 64. */
typedef struct TenonSlot {
  int32_t space; /* A TenonSpace. */
  int32_t index; /* Which parameter or result. */
  uint64_t offset;
  uint64_t size;
} TenonSlot;

/* A step's operands, which are slots, are listed in parentheses. */
typedef enum TenonStepKind {
  /* Runs its children in order. */
  TENON_STEP_BLOCK = 0,
  /* (bindings...): runs `count` tasks of function `kernel`, as TENON_COMMAND_DISPATCH does. */
  TENON_STEP_DISPATCH = 1,
  /* (source, destination): they have one size, and are the same memory or do not overlap. */
  TENON_STEP_COPY = 2,
  /* (destination): fills it with bits that differ each time. */
  TENON_STEP_SEED = 3,
  /* (selector): runs the child that the U32 names, or the last if there is no such child. */
  TENON_STEP_BRANCH = 4,
  /* (pairs...): runs its one child `count` times. After each trip the slots of each pair exchange
   * their memory. If they end exchanged, the first is copied to the second and they change back. */
  TENON_STEP_REPEAT = 5,
  /* (predicate, pairs...): before each trip runs its first child, and ends if the predicate's byte
   * is then 0. A trip is the second child. The pairs are as above. */
  TENON_STEP_WHILE = 6
} TenonStepKind;

/* Steps form a tree, in which each is followed by its children. */
typedef struct TenonStep {
  int32_t kind; /* A TenonStepKind. */
  int32_t span; /* How many steps this and its descendants are. */
  int32_t kernel;
  int32_t operand_count;
  int64_t first_operand; /* A position in the program's `operands`. */
  int64_t count;
} TenonStep;

typedef struct TenonStandaloneProgram {
  size_t struct_size;
  const char* name; /* A C identifier. */
  const TenonModule* module;
  const TenonStandalonePort* ports; /* The parameters, then the results. */
  size_t parameter_count;
  size_t result_count;
  const TenonSlot* slots;
  size_t slot_count;
  const TenonStep* steps; /* The first is the root. */
  const int32_t* operands;
  size_t operand_count;
  const void* constants;
  uint64_t constant_bytes;
  uint64_t arena_bytes; /* Of memory that one run needs for itself, uninitialised. */
} TenonStandaloneProgram;

#define TENON_EXTENSION_STANDALONE "standalone"
typedef struct TenonStandaloneExtension {
  size_t struct_size;
  /* Appends a static library to one output, with any listings, and its C header to the other. */
  TenonError* (*compile)(TenonBackend* backend, const char* target,
                         const TenonStandaloneProgram* program, const TenonCompileOutput* library,
                         const TenonCompileOutput* header);
} TenonStandaloneExtension;

#ifdef __cplusplus
}
#endif

#endif /* TENON_STANDALONE_H_ */

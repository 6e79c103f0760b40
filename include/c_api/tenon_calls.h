/* For frameworks that bring their own system of custom calls. Since 1.1. C99. The conventions are
 * those of tenon.h. */
#ifndef TENON_CALLS_H_
#define TENON_CALLS_H_

#include "tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum TenonConfigKind {
  TENON_CONFIG_OTHER = 0,      /* Such as a type. It has no value here. */
  TENON_CONFIG_SCALAR = 1,     /* One element. */
  TENON_CONFIG_ARRAY = 2,      /* Elements in row-major order. */
  TENON_CONFIG_STRING = 3,     /* Bytes, with a zero after them. */
  TENON_CONFIG_DICTIONARY = 4, /* TenonConfigValues, sorted by name. */
  TENON_CONFIG_LIST = 5        /* TenonConfigValues, whose names are empty. */
} TenonConfigKind;

/* An entry of a `backend_config` that is a dictionary. */
struct TenonConfigValue {
  const char* name;
  int32_t kind; /* A TenonConfigKind, which says what `data` points to. */
  int32_t type; /* The TenonType of elements. */
  const void* data;
  size_t count;
};

/* A custom call in a program that is being partitioned. Valid for one call. */
typedef struct TenonPartitionRequest {
  size_t struct_size;
  const char* target;
  const char* config;
  size_t config_size;
  int32_t partition_count;
  /* Its operands and results, in the tiles that the rest of the program suggests. */
  const TenonSignature* tiles;
} TenonPartitionRequest;

/* Serves a client's custom calls whose targets have no registered function. */
struct TenonCallProvider {
  size_t struct_size;
  void* context; /* Must stay valid until the client is destroyed and its work has ended. */
  /* Asked while compiling or loading. */
  int32_t (*has)(void* context, const char* target);
  TenonCustomCallFunction call;
  /* May be null. Asked while compiling or loading. If it sets `*replacement`, which Tenon
   * then owns, each partition runs that in place of the call. Its ports have the shapes of tiles,
   * and an `mhlo.sharding` that says how the whole arrays are split. It may use collectives. */
  TenonError* (*partition)(void* context, const TenonPartitionRequest* request,
                           TenonComputation** replacement);
};

/* The call at a site, without its arrays and all that belongs to a run. Sites are numbered from 0,
 * and this is null past the last. Lives as long as the executable. */
TENON_EXPORT const TenonCustomCall* tenon_executable_custom_call(const TenonExecutable* executable,
                                                                 size_t site);

/* For the `call` that a function was given. Has another of Tenon's threads run the task. The call
 * lasts until all its tasks have ended. */
TENON_EXPORT void tenon_custom_call_schedule(const TenonCustomCall* call, void (*task)(void* data),
                                             void* data);

#ifdef __cplusplus
}
#endif

#endif /* TENON_CALLS_H_ */

/* What all of Tenon's ahead-of-time libraries share. */
#ifndef TENON_AOT_SHARED_
#define TENON_AOT_SHARED_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An argument or a result: a dense array. */
typedef struct TenonArrayInfo {
  const char* name; /* May be empty. */
  const char* type; /* StableHLO's name for its elements, such as "f32". */
  int rank;
  const int64_t* dims;
  const int64_t* minor_to_major; /* Its axes, from the fastest varying in memory. */
  size_t bytes;
  size_t alignment; /* The least that will do. 64 is fastest. */
  int donor;        /* Of a result: the argument whose buffer it may share. Otherwise -1. */
} TenonArrayInfo;

/* Threads that any of the libraries can use, also for several runs at once. */
typedef struct TenonPool TenonPool;

/* `threads` counts the one that calls a program; 0 asks for one for each usable processor.
 * Returns null if `threads` is negative or above 1024, or if the system refuses. */
TenonPool* tenon_pool_create(int threads);
/* 1 for null. */
int tenon_pool_threads(const TenonPool* pool);
/* Ends the threads. No run may be using them. Ignores null. */
void tenon_pool_destroy(TenonPool* pool);

#ifdef __cplusplus
}
#endif

#endif /* TENON_AOT_SHARED_ */

/* The plugin extension through which devices exchange arrays. C99.
 *
 * Without it, core moves the bytes itself, which works within one process. Core also does so
 * between devices of one process whose memory is the host's. */
#ifndef TENON_COLLECTIVES_H_
#define TENON_COLLECTIVES_H_

#include "tenon_plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The plugin defines it: one device's membership of one group. */
typedef struct TenonCommunicator TenonCommunicator;

/* What core lends to a call that waits for other devices. */
typedef struct TenonPeers {
  size_t struct_size;
  void* context;
  /* Whether to give up, because another device has failed, the run is cancelled or the time is
   * over. Any thread may ask. */
  int32_t (*should_stop)(void* context);
  int32_t timeout_ms;
  /* For `connect` alone: a store that is private to the group. Each key is written once. `get`
   * waits, and its answer lasts for the call. On failure they return 0; core knows the cause. */
  int32_t (*put)(void* context, const char* key, const void* value, size_t size);
  const void* (*get)(void* context, const char* key, size_t* size);
  /* Since 1.1, for `enqueue` alone. The plugin calls it on any thread just before it aborts, with a
   * new error that says why: TENON_DEADLINE_EXCEEDED if the time is over. Core fails the run on all
   * of this process's devices, before any of them can use what the abort leaves behind. */
  void (*will_abort)(void* context, TenonError* cause);
} TenonPeers;

/* Where there are rows, the larger of the two ranges has one for each rank. */
typedef enum TenonCollectiveKind {
  TENON_COLLECTIVE_ALL_REDUCE = 0,
  TENON_COLLECTIVE_REDUCE_SCATTER = 1, /* Rank i gets the reduction of rows i. */
  TENON_COLLECTIVE_ALL_GATHER = 2,     /* Row i comes from rank i. */
  TENON_COLLECTIVE_ALL_TO_ALL = 3,     /* Row i goes to, and comes from, rank i. */
  TENON_COLLECTIVE_BROADCAST = 4,      /* From rank 0. */
  TENON_COLLECTIVE_PERMUTE = 5
} TenonCollectiveKind;

typedef enum TenonReduction {
  TENON_REDUCTION_ADD = 0,
  TENON_REDUCTION_MULTIPLY = 1,
  TENON_REDUCTION_MINIMUM = 2,
  TENON_REDUCTION_MAXIMUM = 3
} TenonReduction;

typedef struct TenonCollective {
  size_t struct_size;
  int32_t kind;        /* A TenonCollectiveKind. */
  TenonBinding source; /* Only read. Neither is empty, and they do not overlap. */
  TenonBinding destination;
  /* For the two kinds that reduce. The others move bytes. */
  int32_t type;           /* A TenonType. */
  int32_t reduction;      /* A TenonReduction. */
  uint64_t element_count; /* Of the destination. */
  /* Reduces `count` elements of two arrays in host memory. `result` may be either of them. */
  void (*reduce)(const struct TenonCollective* collective, void* result, const void* a,
                 const void* b, size_t count);
  /* For a permute: ranks, or -1. Both may be the device's own. */
  int32_t send_to;
  int32_t receive_from;
} TenonCollective;

/* Every rank of a group makes the same calls in the same order, each on a thread of its own. Core
 * asks for the extension only when a program needs it. */
#define TENON_EXTENSION_COLLECTIVES "collectives"
typedef struct TenonCollectivesExtension {
  size_t struct_size;
  uint64_t reduced_types; /* Bit t is set if it can reduce the TenonType t. */
  /* Core keeps a communicator for later runs, until one fails. */
  TenonError* (*connect)(TenonBackend* backend, int32_t device, int32_t rank, int32_t rank_count,
                         const TenonPeers* peers, TenonCommunicator** communicator);
  /* Runs after the device's earlier segments. When it returns, even with an error, the device no
   * longer uses the ranges. After an error core only disconnects. */
  TenonError* (*run)(TenonBackend* backend, TenonCommunicator* communicator,
                     const TenonCollective* collective, const TenonPeers* peers);
  /* Must not wait for other ranks. */
  void (*disconnect)(TenonBackend* backend, TenonCommunicator* communicator);
  /* Optional, since 1.1. Before each collective, every rank in this process asks whether the
   * library can serve `devices`, which are theirs, and must get the same answer.
   * TENON_UNIMPLEMENTED declines: core then copies through the host, or between processes fails
   * with that reason. */
  TenonError* (*check_devices)(TenonBackend* backend, const int32_t* devices, size_t count);
  /* Optional, since 1.1. Core then calls it for a program's collectives in place of `run`, and does
   * not wait for the device first. It puts the collective between the device's earlier and later
   * segments, and sets `*done` to a fence. `peers` lasts until core has waited for that.
   * Until then the plugin watches, on a thread of its own. If `should_stop` says so, the library
   * fails or the device has been in the collective for `timeout_ms`, it calls `will_abort` and ends
   * all of the communicator's collectives, so that later segments run on. */
  TenonError* (*enqueue)(TenonBackend* backend, TenonCommunicator* communicator,
                         const TenonCollective* collective, const TenonPeers* peers,
                         TenonFence** done);
} TenonCollectivesExtension;

#ifdef __cplusplus
}
#endif

#endif /* TENON_COLLECTIVES_H_ */

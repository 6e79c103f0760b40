// The forms of the ops that span devices. A device's number is replica * partition_count +
// partition. Every device runs the same graph, and so reaches its collectives in the same order.
//
// As read, an op has the specification's replica_groups or source_target_pairs, channel_id and
// use_global_device_ids, since the counts of replicas and partitions are not yet known. The axis of
// all_gather and reduce_scatter is `dimension`, and operands have their reducer's type.
//
// In a per-device program, device_groups stands for all of those: groups of device numbers or, for
// collective_permute, send and recv, pairs of a source and a target. No device is in two groups, or
// twice a source or a target. An op that may leave devices out also has device_count. device_id
// stands for replica_id and partition_id.
//
// After the passes only these remain, each with one operand and one result. Both are real,
// row-major and not empty. Every device is in a group; n is that group's size.
//
//   all_reduce            [...] -> [...]        Groups may differ in size, and some may be of one.
//   reduce_scatter        [n, ...] -> [1, ...]  The device at place i gets the reduction of rows i.
//   all_gather            [1, ...] -> [n, ...]  Row i comes from the device at place i.
//   all_to_all            [n, ...] -> [n, ...]  Row i goes to, and comes from, place i.
//   collective_broadcast  [...] -> [...]        From place 0. Groups are as for all_reduce.
//   collective_permute    [...] -> [...]        A source may be its own target. A device that is no
//                                               target need not write its result: it is ignored.
//
// A reduction is ReductionOf(op), of 8- to 64-bit integers, f16, bf16, f32 or f64. The others only
// move bytes. Beside them stand device_id, infeed and outfeed, and any send or recv between devices
// that the passes could not pair into a collective_permute; these have their token last.
#pragma once

#include <vector>

#include "core/ir/graph.h"

namespace tenon {

inline constexpr int64_t kMaxDevices = 4096;

using Groups = std::vector<Dims>;

// Between groups and the rows of an i64 matrix, in which -1 fills the shorter ones.
Literal ToTable(const Groups& groups);
Groups FromTable(const Literal& table);

// The groups or pairs of an op in a per-device program.
Groups GroupsOf(const Op& op);

// Whether the op is a send or a recv between devices.
bool IsDeviceTransfer(const Op& op);

// Add, multiply, minimum or maximum, for an all_reduce or reduce_scatter after the passes.
Opcode ReductionOf(const Op& op);

}  // namespace tenon

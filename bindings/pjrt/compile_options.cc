#include "compile_options.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "error.h"

namespace tenon::pjrt {
namespace {

using protozero::pbf_reader;

// Field numbers, by message.
enum : uint32_t { kTupledArguments = 2, kBuildOptions = 3, kOverride = 7 };
enum : uint32_t { kDeviceOrdinal = 1, kReplicas = 4, kPartitions = 5, kAssignment = 9 };
enum : uint32_t { kAssignedReplicas = 1, kAssignedPartitions = 2, kPartitionDevices = 3 };
enum : uint32_t { kDeviceIds = 1 };
enum : uint32_t { kShardingType = 1, kTileCounts = 3, kTileDevices = 4, kLastAxisTypes = 8 };
enum : uint32_t { kOverrideName = 1, kOverrideValue = 2 };
enum : uint32_t { kStringValue = 1, kBoolValue = 2, kIntegerValue = 3 };

// Each of these reads the last field of that number, since the last one counts.
int64_t Integer(pbf_reader message, uint32_t field, int64_t fallback = 0) {
  while (message.next(field, protozero::pbf_wire_type::varint)) fallback = message.get_int64();
  return fallback;
}

protozero::data_view Bytes(pbf_reader message, uint32_t field) {
  protozero::data_view bytes = "";  // A null one cannot become a string.
  while (message.next(field, protozero::pbf_wire_type::length_delimited))
    bytes = message.get_view();
  return bytes;
}

pbf_reader Message(pbf_reader message, uint32_t field) { return pbf_reader(Bytes(message, field)); }

int32_t Count(pbf_reader message, uint32_t field, int32_t least) {
  return static_cast<int32_t>(std::clamp<int64_t>(Integer(message, field), least, INT32_MAX));
}

// The message lists the replicas of each partition, but places go the other way round.
void ReadPlacement(pbf_reader build, CompileOptions& options) {
  options.replicas = Count(build, kReplicas, 1);
  options.partitions = Count(build, kPartitions, 1);
  options.local_device = Count(build, kDeviceOrdinal, 0);
  std::vector<std::vector<int32_t>> columns;
  for (pbf_reader assignment = Message(build, kAssignment);
       assignment.next(kPartitionDevices, protozero::pbf_wire_type::length_delimited);) {
    const auto ids = Bytes(assignment.get_message(), kDeviceIds);
    std::vector<int32_t>& column = columns.emplace_back();
    for (const char* next = ids.data(); next != ids.data() + ids.size();) {
      column.push_back(static_cast<int32_t>(
          std::min<uint64_t>(protozero::decode_varint(&next, ids.data() + ids.size()), INT32_MAX)));
    }
  }
  if (columns.empty()) return;
  const auto is_whole = [&](const auto& column) { return column.size() == options.replicas; };
  if (columns.size() != options.partitions || !std::ranges::all_of(columns, is_whole)) {
    throw Error(TENON_INVALID_ARGUMENT, "the device assignment does not have " +
                                            std::to_string(options.replicas) + " replicas of " +
                                            std::to_string(options.partitions) + " partitions");
  }
  for (int32_t replica = 0; replica < options.replicas; ++replica) {
    for (const auto& column : columns) options.devices.push_back(column[replica]);
  }
}

bool Flag(const std::string& name, pbf_reader value) {
  if (!Bytes(value, kStringValue).empty()) {
    throw Error(TENON_INVALID_ARGUMENT, "the compiler option " + name + " must be a bool");
  }
  return Integer(value, kBoolValue) != 0 || Integer(value, kIntegerValue) != 0;
}

// Options that are meant for another compiler are ignored, so that programs run unchanged.
void Override(pbf_reader entry, CompileOptions& options) {
  const std::string name(Bytes(entry, kOverrideName));
  const pbf_reader value = Message(entry, kOverrideValue);
  if (name == "tenon_fast_math") {
    options.fast_math = Flag(name, value);
  } else if (name == "tenon_verify_passes") {
    options.verify_passes = Flag(name, value);
  } else if (name == "tenon_dump") {
    options.dump = std::string(Bytes(value, kStringValue));
  } else if (name == "tenon_disabled_passes") {
    options.disabled_passes = std::string(Bytes(value, kStringValue));
  } else if (name.starts_with("tenon_")) {
    throw Error(TENON_INVALID_ARGUMENT,
                "there is no compiler option " + name +
                    "; Tenon has tenon_fast_math, tenon_verify_passes, tenon_dump and "
                    "tenon_disabled_passes");
  }
}

}  // namespace

CompileOptions ParseCompileOptions(std::string_view proto) try {
  pbf_reader message(proto.data(), proto.size());
  if (Integer(message, kTupledArguments) != 0) {
    throw Error(TENON_UNIMPLEMENTED, "Tenon takes arguments one by one, not as a tuple");
  }
  CompileOptions options;
  ReadPlacement(Message(message, kBuildOptions), options);
  while (message.next(kOverride, protozero::pbf_wire_type::length_delimited)) {
    Override(message.get_message(), options);
  }
  return options;
} catch (const protozero::exception& exception) {
  throw Error(TENON_INVALID_ARGUMENT,
              std::string("the compile options are not a protocol buffer: ") + exception.what());
}

std::string SerializeAssignment(const TenonAssignment* assignment) {
  const int32_t replicas = tenon_assignment_replica_count(assignment);
  const int32_t partitions = tenon_assignment_partition_count(assignment);
  std::string proto;
  protozero::pbf_writer message(proto);
  message.add_int32(kAssignedReplicas, replicas);
  message.add_int32(kAssignedPartitions, partitions);
  for (int32_t partition = 0; partition < partitions; ++partition) {
    std::vector<int64_t> ids;
    for (int32_t replica = 0; replica < replicas; ++replica)
      ids.push_back(tenon_assignment_devices(assignment)[replica * partitions + partition]);
    protozero::pbf_writer(message, kPartitionDevices)
        .add_packed_int64(kDeviceIds, ids.begin(), ids.end());
  }
  return proto;
}

std::string SerializeSharding(const TenonPort& port, int32_t partition_count) {
  enum : int32_t { kReplicated = 0, kTiled = 3, kUnreduced = 6 };
  std::vector<int64_t> counts(port.tile_counts, port.tile_counts + port.shape.rank);
  const int64_t copies = partition_count / std::reduce(counts.begin(), counts.end(),
                                                       port.term_count, std::multiplies());
  std::string proto;
  if (copies == partition_count) return proto;  // The empty message means replicated.
  std::vector<int32_t> types;                   // Of the axes after the array's own.
  for (const auto& [count, type] :
       {std::pair(port.term_count, kUnreduced), {copies, kReplicated}}) {
    if (count == 1) continue;
    counts.push_back(count);
    types.push_back(type);
  }
  protozero::pbf_writer message(proto);
  message.add_enum(kShardingType, kTiled);
  message.add_packed_int64(kTileCounts, counts.begin(), counts.end());
  message.add_packed_int64(kTileDevices, port.tile_partitions,
                           port.tile_partitions + partition_count);
  message.add_packed_enum(kLastAxisTypes, types.begin(), types.end());
  return proto;
}

}  // namespace tenon::pjrt

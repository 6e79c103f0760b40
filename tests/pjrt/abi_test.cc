// Pins the adapter's structs to the offsets that a 64-bit compiler gives those of pjrt_c_api.h,
// version 0.104. A size is that of the original up to the last field that the adapter declares.
#include "bindings/pjrt/abi.h"

#include <gtest/gtest.h>

namespace tenon::pjrt {
namespace {

using AttributesQuery = Query<Device, DeviceAttributes>;
using StatsQuery = Query<Device, MemoryStats>;
using BytesQuery = Query<Executable, OwnedBytes>;
using DimensionsQuery = Query<Executable, OutputDimensions>;
using KindsQuery = Query<Executable, TextList>;
using SizesQuery = Query<Executable, CompiledSizes>;

TEST(Abi, StructsMatchTheHeader) {
  EXPECT_EQ(offsetof(Extension, kind), 8);
  EXPECT_EQ(offsetof(Extension, next), 16);
  EXPECT_EQ(sizeof(Extension), 24);

  EXPECT_EQ(offsetof(NamedValue, name), 16);
  EXPECT_EQ(offsetof(NamedValue, kind), 32);
  EXPECT_EQ(offsetof(NamedValue, integer), 40);
  EXPECT_EQ(offsetof(NamedValue, count), 48);
  EXPECT_EQ(sizeof(NamedValue), 56);

  EXPECT_EQ(offsetof(OnReadyArguments, event), 16);
  EXPECT_EQ(offsetof(OnReadyArguments, callback), 24);
  EXPECT_EQ(offsetof(OnReadyArguments, context), 32);
  EXPECT_EQ(sizeof(OnReadyArguments), 40);

  EXPECT_EQ(offsetof(PluginAttributesArguments, attributes), 16);
  EXPECT_EQ(offsetof(PluginAttributesArguments, attributes.count), 24);
  EXPECT_EQ(sizeof(PluginAttributesArguments), 32);

  EXPECT_EQ(offsetof(CreateClientArguments, options), 16);
  EXPECT_EQ(offsetof(CreateClientArguments, client), 64);
  EXPECT_EQ(sizeof(CreateClientArguments), 72);

  EXPECT_EQ(offsetof(FindDeviceArguments, id), 24);
  EXPECT_EQ(offsetof(FindDeviceArguments, device), 32);
  EXPECT_EQ(sizeof(FindDeviceArguments), 40);

  EXPECT_EQ(offsetof(DefaultAssignmentArguments, replicas), 24);
  EXPECT_EQ(offsetof(DefaultAssignmentArguments, partitions), 28);
  EXPECT_EQ(offsetof(DefaultAssignmentArguments, capacity), 32);
  EXPECT_EQ(offsetof(DefaultAssignmentArguments, device_ids), 40);
  EXPECT_EQ(sizeof(DefaultAssignmentArguments), 48);

  EXPECT_EQ(offsetof(AttributesQuery, answer.values), 24);
  EXPECT_EQ(offsetof(AttributesQuery, answer.release), 48);
  EXPECT_EQ(sizeof(AttributesQuery), 56);

  EXPECT_EQ(offsetof(StatsQuery, answer.bytes_in_use), 24);
  EXPECT_EQ(offsetof(StatsQuery, answer.peak_bytes_in_use), 32);
  EXPECT_EQ(offsetof(StatsQuery, answer.allocation_count), 48);
  EXPECT_EQ(offsetof(StatsQuery, answer.largest_allocation), 64);
  EXPECT_EQ(offsetof(StatsQuery, answer.bytes_limit), 80);
  EXPECT_EQ(offsetof(StatsQuery, answer.pool_bytes), 160);
  EXPECT_EQ(offsetof(StatsQuery, answer.peak_pool_bytes.is_set), 184);
  EXPECT_EQ(sizeof(StatsQuery), 192);

  EXPECT_EQ(offsetof(MemoryOrder, axes), 32);
  EXPECT_EQ(offsetof(MemoryOrder, tile_count), 64);
  EXPECT_EQ(offsetof(MemoryOrder, kind), 72);
  EXPECT_EQ(sizeof(MemoryOrder), 80);

  EXPECT_EQ(offsetof(FromHostArguments, data), 24);
  EXPECT_EQ(offsetof(FromHostArguments, type), 32);
  EXPECT_EQ(offsetof(FromHostArguments, dims), 40);
  EXPECT_EQ(offsetof(FromHostArguments, byte_strides), 56);
  EXPECT_EQ(offsetof(FromHostArguments, promise), 72);
  EXPECT_EQ(offsetof(FromHostArguments, device), 80);
  EXPECT_EQ(offsetof(FromHostArguments, memory), 88);
  EXPECT_EQ(offsetof(FromHostArguments, device_order), 96);
  EXPECT_EQ(offsetof(FromHostArguments, host_released), 104);
  EXPECT_EQ(offsetof(FromHostArguments, buffer), 112);
  EXPECT_EQ(sizeof(FromHostArguments), 120);

  EXPECT_EQ(offsetof(ToHostArguments, host_order), 24);
  EXPECT_EQ(offsetof(ToHostArguments, data), 32);
  EXPECT_EQ(offsetof(ToHostArguments, size), 40);
  EXPECT_EQ(offsetof(ToHostArguments, done), 48);
  EXPECT_EQ(sizeof(ToHostArguments), 56);

  EXPECT_EQ(offsetof(CopyArguments<Memory>, destination), 24);
  EXPECT_EQ(offsetof(CopyArguments<Memory>, copy), 32);
  EXPECT_EQ(sizeof(CopyArguments<Memory>), 40);

  EXPECT_EQ(offsetof(ProgramText, code), 16);
  EXPECT_EQ(offsetof(ProgramText, size), 24);
  EXPECT_EQ(offsetof(ProgramText, format), 32);
  EXPECT_EQ(offsetof(ProgramText, format.count), 40);
  EXPECT_EQ(sizeof(ProgramText), 48);

  EXPECT_EQ(offsetof(CompileArguments, program), 24);
  EXPECT_EQ(offsetof(CompileArguments, options), 32);
  EXPECT_EQ(offsetof(CompileArguments, executable), 48);
  EXPECT_EQ(sizeof(CompileArguments), 56);

  EXPECT_EQ(offsetof(DeserializeArguments, bytes), 24);
  EXPECT_EQ(offsetof(DeserializeArguments, executable), 40);
  EXPECT_EQ(offsetof(DeserializeArguments, new_options.count), 56);
  EXPECT_EQ(sizeof(DeserializeArguments), 64);

  EXPECT_EQ(offsetof(BytesQuery, answer.bytes), 24);
  EXPECT_EQ(offsetof(BytesQuery, answer.owner), 40);
  EXPECT_EQ(offsetof(BytesQuery, answer.release), 48);
  EXPECT_EQ(sizeof(BytesQuery), 56);

  EXPECT_EQ(offsetof(DimensionsQuery, answer.dims), 32);
  EXPECT_EQ(offsetof(DimensionsQuery, answer.ranks), 40);
  EXPECT_EQ(sizeof(DimensionsQuery), 48);

  EXPECT_EQ(offsetof(KindsQuery, answer.texts), 32);
  EXPECT_EQ(offsetof(KindsQuery, answer.sizes), 40);
  EXPECT_EQ(sizeof(KindsQuery), 48);

  EXPECT_EQ(offsetof(SizesQuery, answer.device.code), 24);
  EXPECT_EQ(offsetof(SizesQuery, answer.device.arguments), 32);
  EXPECT_EQ(offsetof(SizesQuery, answer.device.results), 40);
  EXPECT_EQ(offsetof(SizesQuery, answer.device.aliased), 48);
  EXPECT_EQ(offsetof(SizesQuery, answer.device.temporaries), 56);
  EXPECT_EQ(offsetof(SizesQuery, answer.peak), 104);
  EXPECT_EQ(sizeof(SizesQuery), 112);
  EXPECT_EQ(sizeof(CompiledSizesArguments) + sizeof(CompiledTotals), 144);

  EXPECT_EQ(offsetof(Chunk, size), 8);
  EXPECT_EQ(offsetof(Chunk, release), 16);
  EXPECT_EQ(offsetof(Chunk, context), 24);
  EXPECT_EQ(sizeof(Chunk), 32);

  EXPECT_EQ(offsetof(Sender, context), 8);
  EXPECT_EQ(offsetof(Sender, call), 16);
  EXPECT_EQ(sizeof(Sender), 24);

  EXPECT_EQ(offsetof(Receiver, context), 8);
  EXPECT_EQ(offsetof(Receiver, call), 16);
  EXPECT_EQ(sizeof(Receiver), 24);

  EXPECT_EQ(offsetof(AddChunkArguments, chunk), 24);
  EXPECT_EQ(offsetof(AddChunkArguments, done), 32);
  EXPECT_EQ(sizeof(AddChunkArguments), 40);

  EXPECT_EQ(offsetof(ExecuteOptions, senders), 16);
  EXPECT_EQ(offsetof(ExecuteOptions, receivers), 24);
  EXPECT_EQ(offsetof(ExecuteOptions, sender_count), 32);
  EXPECT_EQ(offsetof(ExecuteOptions, receiver_count), 40);
  EXPECT_EQ(offsetof(ExecuteOptions, kept_arguments.count), 64);
  EXPECT_EQ(offsetof(ExecuteOptions, context), 72);
  EXPECT_EQ(sizeof(ExecuteOptions), 80);

  EXPECT_EQ(offsetof(ExecuteArguments, options), 24);
  EXPECT_EQ(offsetof(ExecuteArguments, arguments), 32);
  EXPECT_EQ(offsetof(ExecuteArguments, device_count), 40);
  EXPECT_EQ(offsetof(ExecuteArguments, argument_count), 48);
  EXPECT_EQ(offsetof(ExecuteArguments, results), 56);
  EXPECT_EQ(offsetof(ExecuteArguments, done), 64);
  EXPECT_EQ(offsetof(ExecuteArguments, device), 72);
  EXPECT_EQ(sizeof(ExecuteArguments), 80);
}

}  // namespace
}  // namespace tenon::pjrt

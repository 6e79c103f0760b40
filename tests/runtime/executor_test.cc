// Plans of copies, on a device that does nothing until it is waited for.
#include <gmock/gmock.h>

#include <future>
#include <list>
#include <thread>

#include "core/runtime/execution/execution.h"

namespace tenon {
namespace {

using Ints = std::vector<int32_t>;
using Space = Slot::Space;
using testing::HasSubstr;

Shape Vector(int64_t size) { return {ElementType::kI32, {size}}; }

Slot Elements(Space space, int64_t first, int64_t count) {
  return {space, 0, 4 * first, 4 * count};
}

Step Copies(std::initializer_list<Ints> pairs) {
  SegmentStep segment;
  for (const Ints& pair : pairs)
    segment.commands.push_back({.kind = Command::Kind::kCopy, .slots = pair});
  return {segment};
}

// Work that says when it is issued, and stays in flight until it is let go.
class Marker final : public Work {
 public:
  Marker(std::promise<void>& issued, std::shared_future<void> go)
      : issued_(issued), go_(std::move(go)) {}

  Events MissingInputs() const override { return {}; }
  absl::Status Issue() override {
    issued_.set_value();
    return absl::OkStatus();
  }
  bool Detach(const std::shared_ptr<Event>& /*done*/) override { return true; }
  absl::Status Finish() override {
    go_.wait();
    return absl::OkStatus();
  }

 private:
  std::promise<void>& issued_;
  std::shared_future<void> go_;
};

class Executor : public testing::Test {
 protected:
  Executor() {
    Options options;
    options.Set("plugin", FAKE_PLUGIN_FOLDER "/libtenon_plugin_deferred.so");
    options.Set("pool_size", "4096");
    device_ = Device::AllOf(Backend::Open(options).value()).value().front();
  }

  ArrayRef Upload(const Ints& values) {
    return CopyFromHost(device_, Vector(values.size()), values.data(), {4}).value();
  }

  static Ints Download(const ArrayRef& array) {
    Ints values(array->shape->elements());
    EXPECT_EQ(absl::Status(CopyToHost(array, values.data(), {4})->Wait()), absl::OkStatus());
    return values;
  }

  // Runs a plan of one parameter and one result of the same shape.
  ArrayRef Run(Plan plan, ArrayRef argument, HostTransferHandler handler = {}) {
    plan.result_donors.resize(1, -1);
    const TenonDeviceDescription& target = device_->description();
    Image image = Executable::Generate(std::move(plan), device_->backend(), target).value();
    Execution execution = {
        .executable = Executable::Load(std::move(image), {device_}, target).value()[0],
        .done = std::make_shared<Event>(),
        .host_transfer = std::move(handler)};
    const auto result = std::make_shared<Array>(device_, argument->shape, execution.done);
    execution.results = {result};
    execution.arguments.push_back(std::move(argument));
    Start(std::move(execution));
    return result;
  }

  // Returns once all that was submitted is issued. Nothing later finishes until `go_` is set.
  void Mark() {
    std::promise<void>& issued = marks_.emplace_back();
    std::future<void> future = issued.get_future();
    device_->sequencer().Submit(std::make_unique<Marker>(issued, gone_), std::make_shared<Event>(),
                                RunInline::kNever);
    future.wait();
  }

  std::shared_ptr<Device> device_;
  std::list<std::promise<void>> marks_;
  std::promise<void> go_;
  std::shared_future<void> gone_ = go_.get_future();
};

TEST_F(Executor, SwappedSlotsEndWhereTheyBegan) {
  for (const int64_t trips : {0, 1, 2, 3, 1001}) {
    // The first trip leaves 7 in the other slot, and later ones pass it back and forth.
    const LoopStep loop = {.trip_count = trips, .body = {Copies({{2, 1}})}, .swaps = {{0, 1}}};
    const Plan plan = {.slots = {Elements(Space::kResult, 0, 1), Elements(Space::kArena, 0, 1),
                                 Elements(Space::kConstants, 0, 1)},
                       .steps = {{loop}},
                       .constants = {{0, Literal::Splat(Vector(1), 7)}},
                       .constant_bytes = 4,
                       .arena_bytes = 4,
                       .result_donors = {0}};
    EXPECT_EQ(Download(Run(plan, Upload({5}))), Ints{trips == 0 ? 5 : 7}) << trips;
  }
}

TEST_F(Executor, ALoopRunsUntilItsPredicateIsZero) {
  // Shifts the array left while its first element is not 0.
  const LoopStep loop = {
      .condition = {Copies({{0, 1}})}, .predicate = 1, .body = {Copies({{2, 3}, {3, 4}})}};
  const Plan plan = {.slots = {Elements(Space::kResult, 0, 1), Elements(Space::kArena, 0, 1),
                               Elements(Space::kResult, 1, 3), Elements(Space::kArena, 1, 3),
                               Elements(Space::kResult, 0, 3)},
                     .steps = {{loop}},
                     .arena_bytes = 16,
                     .result_donors = {0}};
  EXPECT_EQ(Download(Run(plan, Upload({1, 2, 0, 9}))), (Ints{0, 9, 9, 9}));
}

TEST_F(Executor, ASelectorOutOfRangeTakesTheLastBranch) {
  const Plan plan = {.slots = {Elements(Space::kResult, 0, 1), Elements(Space::kResult, 1, 1),
                               Elements(Space::kResult, 2, 1)},
                     .steps = {{BranchStep{0, {{Copies({{1, 0}})}, {Copies({{2, 0}})}}}}},
                     .result_donors = {0}};
  for (const int32_t selector : {0, 1, 2, -1}) {
    EXPECT_EQ(Download(Run(plan, Upload({selector, 10, 20})))[0], selector == 0 ? 10 : 20);
  }
}

TEST_F(Executor, OnlyAnArgumentThatNobodyHoldsIsOverwritten) {
  const Plan plan = {.slots = {Elements(Space::kResult, 0, 1), Elements(Space::kResult, 1, 1)},
                     .steps = {Copies({{0, 1}})},
                     .result_donors = {0}};
  ArrayRef argument = Upload({1, 2});
  const TenonMemory* memory = argument->memory();
  EXPECT_EQ(Download(Run(plan, argument)), (Ints{1, 1}));
  EXPECT_EQ(Download(argument), (Ints{1, 2}));
  const ArrayRef result = Run(plan, std::move(argument));
  EXPECT_EQ(Download(result), (Ints{1, 1}));
  EXPECT_EQ(result->memory(), memory);
}

TEST_F(Executor, RunsAreIssuedBeforeTheirInputsAreReady) {
  // Rotates the array in place, through the arena.
  const Plan plan = {.slots = {Elements(Space::kResult, 0, 1), Elements(Space::kResult, 1, 1),
                               Elements(Space::kArena, 0, 1)},
                     .steps = {Copies({{0, 2}, {1, 0}, {2, 1}})},
                     .arena_bytes = 4,
                     .result_donors = {0}};
  ArrayRef array = Upload({1, 2});
  const TenonMemory* memory = array->memory();
  Mark();
  for (int i = 0; i < 9; ++i) array = Run(plan, std::move(array));
  Mark();
  EXPECT_FALSE(array->ready->is_ready());
  EXPECT_EQ(array->memory(), memory);
  EXPECT_EQ(device_->memory().Stats().peak_bytes_in_use, 12);
  go_.set_value();
  EXPECT_EQ(Download(array), (Ints{2, 1}));
}

TEST_F(Executor, AnUploadAvoidsMemoryThatARunInFlightHasLetGo) {
  const Plan plan = {.slots = {Elements(Space::kParameter, 0, 1), Elements(Space::kResult, 0, 1)},
                     .steps = {Copies({{0, 1}})}};
  Mark();
  const ArrayRef result = Run(plan, Upload({1}));
  Mark();
  EXPECT_GT(device_->memory().Stats().bytes_pooled, 0);
  const ArrayRef next = Upload({2});
  go_.set_value();
  EXPECT_EQ(Download(result), Ints{1});
}

TEST_F(Executor, ABranchWaitsForTheRunThatComputesItsSelector) {
  const Plan swap_in = {.slots = {Elements(Space::kResult, 0, 1), Elements(Space::kResult, 1, 1)},
                        .steps = {Copies({{1, 0}})},
                        .result_donors = {0}};
  const Plan branch = {.slots = {Elements(Space::kResult, 0, 1), Elements(Space::kResult, 2, 1)},
                       .steps = {{BranchStep{0, {{}, {Copies({{1, 0}})}}}}},
                       .result_donors = {0}};
  Mark();
  const ArrayRef result = Run(branch, Run(swap_in, Upload({0, 1, 7})));
  Mark();
  go_.set_value();
  EXPECT_EQ(Download(result), (Ints{7, 1, 7}));
}

TEST_F(Executor, AFailurePoisonsWhatDependsOnIt) {
  const Plan receives = {.slots = {Elements(Space::kResult, 0, 1)},
                         .steps = {{HostTransferStep{false, 1, {0}, {Vector(1)}}}}};
  const auto fail = [](const auto&, auto) -> absl::Status { throw std::bad_alloc(); };
  const ArrayRef poisoned = Run({.result_donors = {0}}, Run(receives, Upload({1}), fail));
  EXPECT_EQ(poisoned->ready->Wait().code(), absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(device_->memory().Stats().bytes_in_use, 0);
  EXPECT_EQ(Download(Run({.result_donors = {0}}, Upload({3}))), Ints{3});
}

TEST_F(Executor, AFailedAllocationGivesItsSize) {
  const ArrayRef result = Run({.arena_bytes = 2000000}, Upload({1}));
  EXPECT_EQ(result->ready->Wait().code(), absl::StatusCode::kResourceExhausted);
  EXPECT_THAT(result->ready->Wait().ToString(), HasSubstr("2000000 bytes on device 0, with 4 of"));
}

TEST_F(Executor, ThePoolReusesBlocksWithinItsBound) {
  MemoryPool& pool = device_->memory();
  const TenonMemory* first = pool.Allocate(1000).value().get();
  EXPECT_EQ(pool.Stats().bytes_pooled, 1024);
  const Allocation second = pool.Allocate(1010).value();
  EXPECT_EQ(second.get(), first);
  EXPECT_EQ(pool.Stats().bytes_pooled, 0);
  for (int64_t size = 1; size < 10000; size += 50) {
    EXPECT_TRUE(pool.Allocate(size).ok());
    EXPECT_LE(pool.Stats().bytes_pooled, 4096);
  }
  EXPECT_EQ(pool.Stats().bytes_in_use, 1010);
}

TEST(MemoryLimit, IsNotUsedUpByAKernelsScratch) {
  Options options;
  options.Set("plugin", FAKE_PLUGIN_FOLDER "/libtenon_plugin_deferred.so");
  options.Set("memory_limit", "10000");
  const auto device = Device::AllOf(Backend::Open(options).value()).value().front();
  MemoryPool& pool = device->memory();
  Allocation scratch = pool.Allocate(8000, FirstUse::kScratch).value();
  const Allocation array = pool.Allocate(9000).value();
  EXPECT_EQ(pool.Stats().bytes_in_use, 17000);
  scratch.reset();
  EXPECT_TRUE(absl::IsResourceExhausted(pool.Allocate(2000).status()));
}

TEST(IdleMemory, GoesBackOnceAndIsThenKeptThroughSuchPauses) {
  constexpr int64_t kLargeBlock = 1 << 20;
  Options options;
  options.Set("plugin", FAKE_PLUGIN_FOLDER "/libtenon_plugin_deferred.so");
  options.Set("pool_size", "100000000");
  const auto device = Device::AllOf(Backend::Open(options).value()).value().front();
  MemoryPool& pool = device->memory();
  const auto step = [&] {
    EXPECT_TRUE(pool.Allocate(kLargeBlock).ok());
    const auto start = std::chrono::steady_clock::now();
    while (pool.Stats().bytes_pooled > 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    return std::chrono::steady_clock::now() - start;
  };
  const auto pause = step();
  EXPECT_GT(step(), pause * 3 / 2);
}

}  // namespace
}  // namespace tenon

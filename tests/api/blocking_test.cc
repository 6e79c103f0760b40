// Runs that block or never end, and processes that fork or exit meanwhile.
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "tests/api/programs.h"

namespace tenon {
namespace {

using testing::ElementsAre;
using Blocking = Programs;

constexpr int32_t kLongWait = 60'000;

// Adds 1 for as long as CONDITION holds, in each of OUTER trips of another loop.
constexpr char kLoops[] = R"(
  func.func @main(%x: VECTOR) -> VECTOR {
    %zero = stablehlo.constant dense<0> : tensor<i64>
    %one = stablehlo.constant dense<1> : tensor<i64>
    %outer = stablehlo.constant dense<OUTER> : tensor<i64>
    %limit = stablehlo.constant dense<LIMIT> : tensor<i64>
    %r:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i64>, VECTOR cond {
      %more = stablehlo.compare LT, %i, %outer : (tensor<i64>, tensor<i64>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %s:2 = stablehlo.while(%j = %zero, %z = %y) : tensor<i64>, VECTOR cond {
        CONDITION
        stablehlo.return %more : tensor<i1>
      } do {
        %step = stablehlo.constant dense<1.0> : VECTOR
        %sum = stablehlo.add %z, %step : VECTOR
        %next = stablehlo.add %j, %one : tensor<i64>
        stablehlo.return %next, %sum : tensor<i64>, VECTOR
      }
      %next = stablehlo.add %i, %one : tensor<i64>
      stablehlo.return %next, %s#1 : tensor<i64>, VECTOR
    }
    return %r#1 : VECTOR
  })";
constexpr char kCounted[] =
    "%more = stablehlo.compare LT, %j, %limit : (tensor<i64>, tensor<i64>) -> tensor<i1>";
constexpr char kUntilReached[] = R"(
    %part = stablehlo.slice %z [0:1] : (VECTOR) -> tensor<1xf32>
    %first = stablehlo.reshape %part : (tensor<1xf32>) -> tensor<f32>
    %goal = stablehlo.convert %limit : (tensor<i64>) -> tensor<f32>
    %more = stablehlo.compare LT, %first, %goal : (tensor<f32>, tensor<f32>) -> tensor<i1>)";
constexpr int64_t kNever = int64_t{1} << 60;

Computation Loops(const char* condition, int64_t limit, int64_t outer = 1, int size = 2) {
  const std::string text = absl::StrReplaceAll(kLoops, {{"CONDITION", condition},
                                                        {"LIMIT", std::to_string(limit)},
                                                        {"OUTER", std::to_string(outer)}});
  return Read(text, ("tensor<" + std::to_string(size) + "xf32>").c_str());
}

bool Ends(const Buffer& buffer, int32_t timeout_ms = kLongWait) {
  return tenon_event_wait_for(ReadyEvent(buffer).get(), timeout_ms) != 0;
}

Host Recording(std::vector<float>& seen) {
  return {[&seen](Floats& values) {
    seen.push_back(values[0]);
    return nullptr;
  }};
}

TEST_F(Blocking, IndependentWorkPassesOnEveryDevice) {
  const Buffer stalled = Stall();
  const Buffer moved =
      Create(tenon_buffer_destroy, tenon_buffer_copy, stalled.get(), client_.get(), 1);
  const Buffer behind = Call(Compile(Read(kAdd), {}, 1), {moved, moved});
  for (const int device : {0, 1}) {
    // Too large to run on this thread, and more of them than a queue holds.
    const Executable add = Compile(Read(kAdd, "tensor<2000000xf32>"), {}, device);
    const Buffer ones = Upload(Floats(2000000, 1), device);
    Buffer total = ones;
    for (int i = 0; i < 40; ++i) total = Call(add, {total, ones});
    EXPECT_EQ(Download(total).back(), 41);
  }
  EXPECT_FALSE(Ends(behind, 0));
  gate_.set_value();
  EXPECT_THAT(Download(behind), ElementsAre(2, 4));
}

TEST_F(Blocking, AFullQueueHoldsUpOnlyTheThreadThatFilledIt) {
  const Executable add = Compile(Read(kAdd));
  const Buffer x = Upload({1, 2});
  Buffer behind = Stall();
  for (int i = 0; i < 32; ++i) behind = Call(add, {behind, x});
  std::jthread([&] { EXPECT_THAT(Download(Call(add, {x, x})), ElementsAre(2, 4)); }).join();
  gate_.set_value();
  EXPECT_THAT(Download(behind), ElementsAre(33, 66));
}

TEST_F(Blocking, EffectsPassOnlyThoseOfAnotherOrder) {
  const Executable round_trip = Compile(Read(kRoundTrip));
  std::vector<float> seen;
  Host host = Recording(seen);
  TenonExecuteOptions apart = host.options();
  apart.effect_order = 1;
  const Buffer stalled = Stall();
  const Buffer follower = Call(round_trip, {Upload({3, 0})}, host.options());
  Buffer passer;
  for (const float value : {4, 5, 6}) passer = Call(round_trip, {Upload({value, 0})}, apart);
  EXPECT_TRUE(Ends(passer));
  gate_.set_value();
  EXPECT_TRUE(Ends(follower));
  EXPECT_THAT(seen, ElementsAre(4, 5, 6, 3));
}

TEST_F(Blocking, ACallbackThatWaitsForItsOwnRunIsToldSo) {
  std::promise<Buffer> later;
  Host host = {[&](Floats&) {
    EXPECT_FAILS(Download(later.get_future().get()), TENON_FAILED_PRECONDITION, "own run");
    return nullptr;
  }};
  const Buffer own = Call(Compile(Read(kRoundTrip)), {Upload({1, 2})}, host.options());
  const Buffer sum = Call(Compile(Read(kAdd)), {own, own});
  later.set_value(sum);
  EXPECT_THAT(Download(sum), ElementsAre(2, 4));
}

TEST_F(Blocking, ACopyWhoseWaitIsRefusedWritesNothing) {
  std::promise<Buffer> later;
  Floats destination = {7, 7};
  Event copied;
  Host host = {[&](Floats&) {
    copied = Create(tenon_event_destroy, tenon_buffer_to_host, later.get_future().get().get(),
                    destination.data(), nullptr);
    EXPECT_FAILS(Check(tenon_event_wait(copied.get())), TENON_FAILED_PRECONDITION, "own run");
    return nullptr;
  }};
  const Buffer own = Call(Compile(Read(kRoundTrip)), {Upload({1, 2})}, host.options());
  later.set_value(own);
  EXPECT_THAT(Download(own), ElementsAre(1, 2));
  EXPECT_FAILS(Check(tenon_event_wait(copied.get())), TENON_CANCELLED, "cancelled");
  EXPECT_THAT(destination, ElementsAre(7, 7));
}

TEST_F(Blocking, AnEventsCallbackThatWaitsForLaterWorkIsToldSo) {
  const Buffer stalled = Stall();
  Buffer later = Call(Compile(Read(kAdd)), {stalled, stalled});
  const auto wait = [](void* buffer, TenonError*) {
    EXPECT_FAILS(Download(*static_cast<Buffer*>(buffer)), TENON_FAILED_PRECONDITION, "own thread");
  };
  Check(tenon_event_on_ready(ReadyEvent(stalled).get(), wait, &later));
  gate_.set_value();
  EXPECT_THAT(Download(later), ElementsAre(2, 4));
}

// The sample plugin cannot poll, so its long loops are cut into several dispatches.
TEST_F(Blocking, EveryKindOfEndlessLoopCanBeCancelled) {
  for (const char* plugin : {"cpu", "sample"}) {
    client_ = Open({{"plugin", plugin}});
    const std::pair<Computation, int> loops[] = {{Loops(kUntilReached, kNever), 2},
                                                 {Loops(kCounted, kNever), 2},
                                                 {Loops(kUntilReached, kNever, 3), 2},
                                                 {Loops(kCounted, 5, kNever), 2},
                                                 {Loops(kUntilReached, kNever, 1, 300000), 300000}};
    for (const auto& [loop, size] : loops) {
      const Executable endless = Compile(loop);
      const Buffer result = Call(endless, {Upload(Floats(size))});
      const Buffer dependent = Call(endless, {result});
      EXPECT_FALSE(Ends(result, 20));
      tenon_event_cancel(ReadyEvent(result).get());
      EXPECT_FAILS(Download(result), TENON_CANCELLED, "cancelled");
      EXPECT_FAILS(Download(dependent), TENON_CANCELLED, "cancelled");
    }
    const Buffer x = Upload({1, 2});
    EXPECT_THAT(Download(Call(Compile(Read(kAdd)), {x, x})), ElementsAre(2, 4));
  }
}

TEST_F(Blocking, LongLoopsMakeEveryTrip) {
  for (const char* plugin : {"cpu", "sample"}) {
    client_ = Open({{"plugin", plugin}});
    for (const char* condition : {kCounted, kUntilReached}) {
      for (const int64_t trips : {0, 1, 8192, 10922, 10923, 16384, 50021}) {
        const auto last = static_cast<float>(trips);
        EXPECT_THAT(Download(Call(Compile(Loops(condition, trips)), {Upload({0, 1})})),
                    ElementsAre(last, last + 1));
      }
    }
    EXPECT_EQ(Download(Call(Compile(Loops(kCounted, 20011, 3)), {Upload({0, 1})}))[0], 60033);
    EXPECT_EQ(Download(Call(Compile(Loops(kCounted, 3, 20011)), {Upload({0, 1})}))[0], 60033);
  }
}

TEST_F(Blocking, CancellingSparesOtherWorkAndWhatHasEnded) {
  const Executable add = Compile(Read(kAdd));
  const Buffer stalled = Stall();
  const Buffer cancelled = Call(add, {stalled, stalled});
  const Buffer spared = Call(add, {stalled, stalled});
  tenon_event_cancel(ReadyEvent(cancelled).get());
  gate_.set_value();
  EXPECT_FAILS(Download(cancelled), TENON_CANCELLED, "cancelled");
  EXPECT_THAT(Download(spared), ElementsAre(2, 4));
  tenon_event_cancel(ReadyEvent(spared).get());
  tenon_event_cancel(ReadyEvent(Upload({1, 2})).get());
  EXPECT_THAT(Download(Call(add, {spared, spared})), ElementsAre(4, 8));
}

TEST_F(Blocking, AWaitForAFeedCanBeCancelled) {
  const Buffer result = Call(Compile(Read(R"(
    func.func @main() -> VECTOR {
      %start = stablehlo.create_token : !stablehlo.token
      %got:2 = "stablehlo.infeed"(%start) : (!stablehlo.token) -> (VECTOR, !stablehlo.token)
      return %got#0 : VECTOR
    })")),
                             {});
  EXPECT_FALSE(Ends(result, 20));
  tenon_event_cancel(ReadyEvent(result).get());
  EXPECT_FAILS(Download(result), TENON_CANCELLED, "infeed");
}

TEST_F(Blocking, DrainingEndsAllButCallbacks) {
  const Buffer endless = Call(Compile(Loops(kCounted, kNever), {}, 1), {Upload({0, 1}, 1)});
  const Buffer stalled = Stall();
  tenon_drain(200);
  EXPECT_TRUE(Ends(endless, 0));
  EXPECT_FAILS(Download(endless), TENON_CANCELLED, "cancelled");
  gate_.set_value();
  EXPECT_FAILS(Download(stalled), TENON_CANCELLED, "cancelled");
}

#ifndef __SANITIZE_THREAD__  // Which lets no such child start a thread.
TEST_F(Blocking, AForkedChildIsRefusedButMayStartAfresh) {
  const char* large = "tensor<2000000xf32>";
  const Executable add = Compile(Read(kAdd, large));
  Buffer ones = Upload(Floats(2000000, 1));
  Buffer twos = Call(add, {ones, ones});
  ASSERT_TRUE(Ends(twos));
  const Buffer stalled = Stall();
  const Event pending = ReadyEvent(stalled);
  const pid_t child = fork();
  if (child == 0) {
    alarm(kLongWait / 1000);
    EXPECT_EQ(Download(twos).back(), 2);
    EXPECT_FAILS(Call(add, {ones, ones}), TENON_FAILED_PRECONDITION, "forked");
    EXPECT_FAILS(Upload({1, 2}), TENON_FAILED_PRECONDITION, "forked");
    EXPECT_FAILS(Compile(Read(kAdd)), TENON_FAILED_PRECONDITION, "forked");
    EXPECT_FAILS(Download(stalled), TENON_FAILED_PRECONDITION, "forked");
    EXPECT_FAILS(Check(tenon_event_wait(pending.get())), TENON_FAILED_PRECONDITION, "forked");
    twos = nullptr;
    client_ = Open({{"plugin", "cpu"}});
    ones = Upload(Floats(2000000, 3));
    EXPECT_EQ(Download(Call(Compile(Read(kAdd, large)), {ones, ones})).back(), 6);
    _exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  gate_.set_value();
  EXPECT_THAT(Download(stalled), ElementsAre(1, 2));
}
#endif

}  // namespace
}  // namespace tenon

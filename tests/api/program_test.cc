// Reading, compiling and executing.
#include <future>
#include <thread>

#include "absl/strings/str_replace.h"
#include "tests/api/programs.h"
#include "tests/scratch_folder.h"

namespace tenon {
namespace {

using testing::ElementsAre;

TEST_F(Programs, RunOnEachPlugin) {
  for (const char* plugin : {"cpu", "sample"}) {
    client_ = Open({{"plugin", plugin}});
    EXPECT_THAT(Download(Call(Compile(Read(kAdd)), {Upload({1, 2}), Upload({10, 20})})),
                ElementsAre(11, 22));
  }
}

TEST_F(Programs, FlattenTuplesInTheirSignature) {
  const Computation computation = Read(R"(
    func.func @main(%x: VECTOR {tf.aliasing_output = 0 : i32}, %t: tuple<tensor<i8>, tuple<VECTOR>>) -> VECTOR {
      return %x : VECTOR
    })");
  const TenonSignature& signature = *tenon_computation_signature(computation.get());
  ASSERT_EQ(signature.parameter_count, 3);
  EXPECT_TRUE(signature.parameters[0]->donated);
  EXPECT_EQ(signature.parameters[0]->aliased_result, 0);
  EXPECT_EQ(signature.parameters[1]->shape.type, TENON_TYPE_I8);
  const TenonPort& nested = *signature.parameters[2];
  EXPECT_THAT(std::vector(nested.path, nested.path + nested.path_length), ElementsAre(1, 1, 0));
}

TEST_F(Programs, PrintAsTextThatMeansTheSame) {
  const Computation computation = Read(kAccumulate);
  const char* text = nullptr;
  Check(tenon_computation_text(computation.get(), &text));
  EXPECT_FALSE(Info(Compile(computation)).cache_hit);
  EXPECT_TRUE(Info(Compile(Read(text))).cache_hit);
}

TEST_F(Programs, ThatAreMalformedOrNeedTooManyDevicesAreRefused) {
  EXPECT_INVALID(Read("\n  what"), "test.mlir:2:3");
  EXPECT_INVALID(Read(""), "test.mlir");
  const std::string replicated =
      std::string("module attributes {mhlo.num_replicas = 3 : i32} {") + kAdd + "}";
  EXPECT_INVALID(Compile(Read(replicated)),
                 "needs 3 devices, for 3 replicas of 1 partitions, but plugin cpu has 2");
}

TEST_F(Programs, ReportTheirCostAndHitTheCache) {
  const Executable first = Compile(Read(kAccumulate));
  EXPECT_EQ(Info(first).argument_bytes, 16);
  EXPECT_EQ(Info(first).result_bytes, 8);
  EXPECT_EQ(Info(first).aliased_bytes, 8);
  EXPECT_GT(Info(first).flops, 0);
  const Executable renamed = Compile(Read(absl::StrReplaceAll(kAccumulate, {{"%x", "\n%total"}})));
  EXPECT_TRUE(Info(renamed).cache_hit);
  EXPECT_STREQ(Info(renamed).fingerprint, Info(first).fingerprint);
  EXPECT_FALSE(Info(Compile(Read(kAccumulate), {.fast_math = 1})).cache_hit);
  EXPECT_FALSE(Info(Compile(Read(kAdd))).cache_hit);
}

TEST_F(Programs, TakeTheirConstantsWithThem) {
  std::string elements = "0.0";
  for (int i = 1; i < 20000; ++i) elements += ", " + std::to_string(i * 7 % 100) + ".0";
  Executable executable = Compile(Read(R"(
    func.func @main(%x: VECTOR) -> VECTOR {
      %c = stablehlo.constant dense<[)" + elements +
                                           R"(]> : VECTOR
      %sum = stablehlo.add %x, %c : VECTOR
      return %sum : VECTOR
    })",
                                       "tensor<20000xf32>"));
  EXPECT_GE(Stats().bytes_in_use, 80000);
  executable.reset();
  EXPECT_EQ(Stats().bytes_in_use, 0);
}

TEST_F(Programs, DumpEvenIfCached) {
  const ScratchFolder folder;
  Compile(Read(kAdd));
  Compile(Read(kAdd), {.dump_folder = (folder.path() + "/new").c_str()});
  for (const char* name : {"plan.txt", "kernels.txt", "code.s"}) {
    EXPECT_NE(ContentOf(folder.path() + "/new/" + name), "") << name;
  }
  EXPECT_FAILS(Compile(Read(kAdd), {.dump_folder = folder.Write("file", "").c_str()}),
               TENON_FAILED_PRECONDITION, "cannot write the dump");
}

TEST_F(Programs, DumpInsideTheClientsFolderWhateverTheirName) {
  const ScratchFolder folder;
  client_ = Open({{"plugin", "cpu"}, {"dump", (folder.path() + "/dump").c_str()}});
  Compile(Read(std::string(R"(module @"../up" {)") + kAdd + "}"));
  const std::filesystem::path program =
      *std::filesystem::directory_iterator(folder.path() + "/dump");
  EXPECT_NE(ContentOf(program / "plan.txt"), "");
}

TEST_F(Programs, NameAWrongArgument) {
  const Executable add = Compile(Read(kAdd));
  const Buffer x = Upload({1, 2});
  EXPECT_INVALID(Call(add, {x}), "expected 2 arguments, got 1");
  EXPECT_INVALID(Call(add, {x, Upload({1, 2, 3})}),
                 "argument 1: expected tensor<2xf32>, got tensor<3xf32>");
  EXPECT_INVALID(Call(add, {nullptr, x}), "argument 0: the buffer is null");
  EXPECT_INVALID(Call(add, {x, Upload({1, 2}, 1)}), "argument 1: the buffer is on device 1");
  EXPECT_INVALID(Check(tenon_execute(add.get(), nullptr, 0, nullptr, nullptr, 0, nullptr)),
                 "results");
  client_ = Open({{"plugin", "cpu"}});
  EXPECT_INVALID(Call(add, {x, Upload({1, 2})}), "another client");
}

TEST_F(Programs, ConsumeDonatedArguments) {
  const Executable accumulate = Compile(Read(kAccumulate));
  const Buffer x = Upload({1, 2}), y = Upload({10, 20});
  EXPECT_INVALID(Call(accumulate, {x, x}), "donated as argument 0 is also passed as argument 1");
  const void* address = Borrow(x).get();
  const Buffer sum = Call(accumulate, {x, y});
  EXPECT_THAT(Download(sum), ElementsAre(11, 22));
  EXPECT_EQ(Borrow(sum).get(), address);
  EXPECT_INVALID(Call(accumulate, {x, y}), "argument 0: the buffer has been deleted or donated");
}

TEST_F(Programs, SpareArgumentsThatAreKeptBorrowedOrImported) {
  const Executable accumulate = Compile(Read(kAccumulate));
  const Buffer x = Upload({1, 2}), y = Upload({10, 20});
  const int64_t kept[] = {0, 2};
  EXPECT_INVALID(Call(accumulate, {x, y}, {0, kept, 2}), "cannot keep argument 2");
  EXPECT_THAT(Download(Call(accumulate, {x, x}, {0, kept, 1})), ElementsAre(2, 4));

  const auto loan = Borrow(x);
  EXPECT_THAT(Download(Call(accumulate, {x, y})), ElementsAre(11, 22));
  const Buffer imported = Create(tenon_buffer_destroy, tenon_buffer_import, client_.get(), 0,
                                 tenon_buffer_shape(x.get()), loan.get(), nullptr, nullptr);
  EXPECT_THAT(Download(Call(accumulate, {imported, y})), ElementsAre(11, 22));
  EXPECT_EQ(*static_cast<const float*>(loan.get()), 1);
}

TEST_F(Programs, ThatCannotFitConsumeNothing) {
  const Executable vast = Compile(Read(R"(
    func.func @main(%x: tensor<1xf32> {jax.buffer_donor = true}) -> VECTOR {
      %y = stablehlo.broadcast_in_dim %x, dims = [0] : (tensor<1xf32>) -> VECTOR
      return %y : VECTOR
    })",
                                       "tensor<1000000000xf32>"));
  const Buffer x = Upload(Floats{5});
  EXPECT_FAILS(Call(vast, {x}), TENON_RESOURCE_EXHAUSTED, "4000000000 bytes");
  EXPECT_THAT(Download(x), ElementsAre(5));
}

TEST_F(Programs, AcceptAnyEmptyBufferAsAToken) {
  const int64_t none = 0;
  const Buffer token =
      Call(Compile(Read("func.func @main(%t: VECTOR) -> VECTOR { return %t : VECTOR }",
                        "!stablehlo.token")),
           {Upload({TENON_TYPE_BOOL, 1, &none}, nullptr)});
  Check(tenon_event_wait(ReadyEvent(token).get()));
  EXPECT_EQ(tenon_buffer_shape(token.get())->type, TENON_TYPE_TOKEN);
}

TEST_F(Programs, CallBackAndMayBeCalledFromThere) {
  const Executable round_trip = Compile(Read(kRoundTrip));
  EXPECT_INVALID(Call(round_trip, {Upload({1, 2})}), "no send callback");
  Host inner = {[&](Floats& values) {
    const Buffer x = Upload(values);
    values = Download(Call(Compile(Read(kAdd)), {x, x}));
    return nullptr;
  }};
  Host outer = {[&](Floats& values) {
    values = Download(Call(round_trip, {Upload(values)}, inner.options()));
    return nullptr;
  }};
  EXPECT_THAT(Download(Call(round_trip, {Upload({1, 2})}, outer.options())), ElementsAre(2, 4));
}

TEST_F(Programs, PassACallbacksErrorOnToLaterResults) {
  const Executable add = Compile(Read(kAdd));
  Host failing = {[](Floats&) { return tenon_error_create(TENON_ABORTED, "no thanks"); }};
  const Buffer x = Upload({1, 2});
  const Buffer poisoned = Call(add, {x, Call(Compile(Read(kRoundTrip)), {x}, failing.options())});
  EXPECT_FAILS(Download(poisoned), TENON_ABORTED, "no thanks");
  EXPECT_FAILS(Check(tenon_event_wait(ReadyEvent(poisoned).get())), TENON_ABORTED, "no thanks");
  EXPECT_THAT(Download(Call(add, {x, x})), ElementsAre(2, 4));
}

TEST_F(Programs, RunInOrderAfterTheirHandlesAreGone) {
  Buffer x = Stall();
  Buffer before_donation = Call(Compile(Read(kAdd)), {x, x});
  const Buffer total = Call(Compile(Read(kAccumulate)), {x, Upload({10, 20})});
  Buffer moved =
      Create(tenon_buffer_destroy, tenon_buffer_copy, before_donation.get(), client_.get(), 1);
  const Buffer elsewhere = Call(Compile(Read(kAdd), {}, 1), {moved, moved});
  x = before_donation = moved = nullptr;
  client_.reset();
  EXPECT_FALSE(tenon_event_is_ready(ReadyEvent(total).get()));
  gate_.set_value();
  EXPECT_THAT(Download(total), ElementsAre(11, 22));
  EXPECT_THAT(Download(elsewhere), ElementsAre(4, 8));
}

TEST_F(Programs, NotifyCallbacksThatDestroyTheirEvent) {
  struct Watcher {
    TenonEvent* event = nullptr;
    std::promise<TenonError*> outcome;
  };
  const auto notify = [](void* context, TenonError* error) {
    const std::unique_ptr<Watcher> watcher(static_cast<Watcher*>(context));
    tenon_event_destroy(watcher->event);
    watcher->outcome.set_value(error);
  };
  const Buffer result = Stall();
  for (const bool is_pending : {true, false}) {
    auto* watcher = new Watcher;
    std::future<TenonError*> outcome = watcher->outcome.get_future();
    Check(tenon_buffer_ready_event(result.get(), &watcher->event));
    Check(tenon_event_on_ready(watcher->event, notify, watcher));
    if (is_pending) gate_.set_value();
    EXPECT_EQ(outcome.get(), nullptr);
  }
}

TEST_F(Programs, RunFromManyThreadsWithLongQueues) {
  constexpr int kSize = 1 << 19, kSteps = 100;
  const auto train = [&] {
    const Executable accumulate = Compile(Read(kAccumulate, "tensor<524288xf32>"));
    const Buffer ones = Upload(Floats(kSize, 1));
    Buffer total = Upload(Floats(kSize, 0));
    for (int step = 0; step < kSteps; ++step) total = Call(accumulate, {total, ones});
    EXPECT_EQ(Download(total), Floats(kSize, kSteps));
  };
  const std::jthread second(train), third(train);
  train();
}

}  // namespace
}  // namespace tenon

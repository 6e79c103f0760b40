#include <atomic>
#include <cstring>
#include <functional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "c_api/tenon_calls.h"
#include "c_api/tenon_report.h"
#include "tests/api/client_fixture.h"

namespace tenon {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string Describe(const TenonConfigValue& value) {
  const auto* bytes = static_cast<const unsigned char*>(value.data);
  std::string text = absl::StrCat(value.name, "=");
  if (value.kind == TENON_CONFIG_STRING) return text + static_cast<const char*>(value.data);
  if (value.kind == TENON_CONFIG_DICTIONARY || value.kind == TENON_CONFIG_LIST) {
    for (size_t i = 0; i < value.count; ++i)
      absl::StrAppend(&text, "(", Describe(static_cast<const TenonConfigValue*>(value.data)[i]),
                      ")");
    return text;
  }
  if (value.kind == TENON_CONFIG_OTHER) return text;
  absl::StrAppend(&text, tenon_type_name(value.type), value.kind == TENON_CONFIG_ARRAY ? "[]" : "");
  for (size_t i = 0; i < value.count * tenon_type_size(value.type); ++i)
    absl::StrAppend(&text, " ", absl::Hex(bytes[i]));
  return text;
}

TenonError* Append(void* text, const void* bytes, size_t size) {
  static_cast<std::string*>(text)->append(static_cast<const char*>(bytes), size);
  return nullptr;
}

Computation Read(const std::string& text) {
  return Create(tenon_computation_destroy, tenon_computation_read, text.data(), text.size(),
                nullptr);
}

std::string Calling(const std::string& target, const std::string& attributes) {
  return absl::StrReplaceAll(R"(
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = stablehlo.custom_call @$T(%x) {$A} : (tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    })",
                             {{"$T", target}, {"$A", attributes}});
}

class CallProviderTest : public ClientFixture {
 protected:
  CallProviderTest() {
    const TenonCallProvider provider = {
        sizeof provider, this,
        [](void*, const char* target) -> int32_t { return std::strcmp(target, "absent") != 0; },
        [](void* test, const TenonCustomCall* call) -> TenonError* {
          static_cast<CallProviderTest*>(test)->serve_(*call);
          return nullptr;
        },
        [](void* test, const TenonPartitionRequest* request, TenonComputation** replacement) {
          const std::string text = static_cast<CallProviderTest*>(test)->split_(*request);
          return text.empty()
                     ? nullptr
                     : tenon_computation_read(text.data(), text.size(), nullptr, replacement);
        }};
    const TenonOption list[] = {{"plugin", "cpu"}, {"cpu_devices", "2"}, {"threads", "3"}};
    const TenonClientOptions options = {sizeof options, list, std::size(list), &provider};
    client_ = Create(tenon_client_destroy, tenon_client_create, &options);
  }

  Executable Compile(const Computation& computation) {
    return Create(tenon_executable_destroy, tenon_compile, client_.get(), 0, computation.get(),
                  nullptr);
  }

  Floats Run(const Executable& executable, void* context = nullptr) {
    const Buffer argument = Upload({1, 2, 3, 4});
    TenonBuffer* const input = argument.get();
    TenonBuffer* output = nullptr;
    const TenonExecuteOptions options = {.struct_size = sizeof options, .context = context};
    Check(tenon_execute(executable.get(), &input, 1, &options, &output, 1, nullptr));
    return Download({output, tenon_buffer_destroy});
  }

  // What each of two devices runs, if the argument is split between them.
  std::string Partitioned(const std::string& attributes) {
    const Computation computation = Read(absl::StrCat(
        "module attributes {mhlo.num_partitions = 2 : i32} {",
        absl::StrReplaceAll(
            Calling("custom", attributes),
            {{"%x: tensor<4xf32>", R"(%x: tensor<4xf32> {mhlo.sharding = "{devices=[2]1,0}"})"}}),
        "}"));
    std::string text;
    Check(tenon_executable_print(Compile(computation).get(), computation.get(), Append, &text));
    return text;
  }

  std::function<void(const TenonCustomCall&)> serve_;
  std::function<std::string(const TenonPartitionRequest&)> split_ = [](auto&) { return ""; };
};

TEST_F(CallProviderTest, AttributesKeepTheirTypesThroughTextAndFiles) {
  const Computation computation = Read(Calling("custom", R"(backend_config = {
      z = true, scale = 2.0 : f32, list = [1 : ui8, "two"], kind = tensor<f32>,
      inner = {same = dense<3> : tensor<2xi16>, listed = array<i8: -1, 2>, none = array<f64>}})"));
  const char* text = nullptr;
  Check(tenon_computation_text(computation.get(), &text));
  std::string file;
  Check(tenon_executable_save(Compile(computation).get(), computation.get(), Append, &file));
  for (const Executable& executable :
       {Compile(computation), Compile(Read(text)), Compile(Read(file))}) {
    EXPECT_EQ(Describe(*tenon_executable_custom_call(executable.get(), 0)->attributes),
              "=(inner=(listed=i8[] ff 2)(none=f64[])(same=i16[] 3 0 3 0))(kind=)"
              "(list=(=ui8 1)(=two))(scale=f32 0 0 0 40)(z=i1 1)");
    EXPECT_EQ(tenon_executable_custom_call(executable.get(), 1), nullptr);
  }
}

TEST_F(CallProviderTest, RefusesWhatItCannotServe) {
  EXPECT_FAILS(Compile(Read(Calling("absent", ""))), TENON_UNIMPLEMENTED, "cannot call 'absent'");
  EXPECT_INVALID(Compile(Read(Calling("custom", R"(tenon.attributes = "\04\00\FF")"))), "damaged");
  EXPECT_INVALID(Read(Calling("custom", "backend_config = {a = dense<0> : tensor<99999999xi64>}")),
                 "exceeds the limit");
}

TEST_F(CallProviderTest, ACallEndsAfterItsTasksAndTheirs) {
  struct Chain {
    const TenonCustomCall* call;
    std::atomic<int> next;
  };
  static void (*const kLink)(void*) = [](void* data) {
    Chain& chain = *static_cast<Chain*>(data);
    const int position = chain.next++;
    if (position >= 4) return;
    static_cast<float*>(chain.call->results[0])[position] = static_cast<float>(10 * position);
    tenon_custom_call_schedule(chain.call, kLink, data);
  };
  serve_ = [](const TenonCustomCall& call) {
    EXPECT_EQ(call.thread_count, 3);
    static_cast<Chain*>(call.run_context)->call = &call;
    tenon_custom_call_schedule(&call, kLink, call.run_context);
    tenon_custom_call_schedule(&call, kLink, call.run_context);
  };
  const Executable executable = Compile(Read(Calling("custom", "")));
  for (int run = 0; run < 200; ++run) {
    Chain chain = {};
    ASSERT_THAT(Run(executable, &chain), ElementsAre(0, 10, 20, 30));
  }
}

TEST_F(CallProviderTest, ACallGetsWholeArraysUnlessItHasABatch) {
  EXPECT_THAT(Partitioned("sdy.sharding_rule = #sdy.op_sharding_rule<([i])->([i]) {i=4}, custom>"),
              testing::AllOf(HasSubstr("all_gather"), HasSubstr("-> (tensor<2xf32>)")));
  EXPECT_THAT(Partitioned(R"(mhlo.frontend_attributes = {num_batch_dims = "1"})"),
              testing::Not(HasSubstr("tensor<4xf32>")));
}

TEST_F(CallProviderTest, AReplacementMustFitItsCall) {
  std::string tile = "tensor<2xf32>";
  split_ = [&](const TenonPartitionRequest& request) {
    EXPECT_EQ(request.tiles->parameters[0]->tile_partitions[0], 1);
    return absl::StrReplaceAll(R"(
      module attributes {mhlo.num_partitions = 2 : i32} {
        func.func @main(%x: $T $S) -> ($T $S) {
          %y = stablehlo.negate %x : $T
          return %y : $T
        }
      })",
                               {{"$T", tile}, {"$S", R"({mhlo.sharding = "{devices=[2]1,0}"})"}});
  };
  EXPECT_THAT(Partitioned(""), HasSubstr("negate\"(%0) : (tensor<2xf32>)"));
  tile = "tensor<3xf32>";
  EXPECT_INVALID(Partitioned(""), "tiles of tensor<3xf32> do not make up tensor<4xf32>");
}

}  // namespace
}  // namespace tenon

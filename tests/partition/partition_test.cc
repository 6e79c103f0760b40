#include <fstream>
#include <iterator>

#include "absl/strings/str_replace.h"
#include "core/import/read_program.h"
#include "core/ir/printer.h"
#include "core/ir/tensor.h"
#include "core/reference/evaluate.h"
#include "tests/partition/support.h"

namespace tenon::test {
namespace {

std::string Bytes(const std::string& name) {
  std::ifstream file(TEST_DATA "/" + name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

Program Load(const std::string& name) { return Must(ReadProgram(Bytes(name), name)); }

// A module of four partitions, in which $M is a 4x4 matrix.
Program Module(const std::string& main) {
  return Parse(R"(module attributes {mhlo.num_partitions = 4} {
      sdy.mesh @mesh = <["x"=2, "y"=2]>
      sdy.mesh @backwards = <["x"=4], device_ids=[3, 2, 1, 0]>
      func.func @main)" +
               absl::StrReplaceAll(main, {{"$M", "tensor<4x4xi32>"}}) + "}");
}

std::string Matrix(const std::string& axes, const std::string& mesh = "mesh") {
  return axes.empty() ? "$M" : "$M {sdy.sharding = #sdy.sharding<@" + mesh + ", [" + axes + "]>}";
}

// Also checks that it gives what the program gives on one device.
Program Partitioned(const Program& program, std::string* report = nullptr) {
  Program per_device = Must(ToDeviceProgram(Parse(Print(program)), 0, 0, report));
  const Literals arguments = ArgumentsFor(*program.main);
  EXPECT_TRUE(RunInTiles(per_device, arguments) ==
              Must(reference::Evaluate(*program.main, arguments)));
  return per_device;
}

std::string ErrorOf(const Program& program, int partitions = 0) {
  return std::string(ToDeviceProgram(program, 0, partitions).status().message());
}

TEST(PartitionTest, ReshardsWithTheCheapestCollective) {
  const auto steps = [](const std::string& from, const std::string& to) {
    return CollectivesOf(
        *Partitioned(Module("(%a: " + from + ") -> (" + to + ") { return %a : $M }")).main);
  };
  EXPECT_EQ(steps(Matrix("{}, {}"), Matrix(R"({"x"}, {"y"})")), "");
  EXPECT_EQ(steps(Matrix(R"({"x", "y"}, {})"), Matrix("{}, {}")), "all_gather");
  EXPECT_EQ(steps(Matrix(R"({"x", "y"}, {})"), Matrix(R"({"x"}, {"y"})")), "all_to_all");
  EXPECT_EQ(steps(Matrix(R"({"x"}, {"y"})"), Matrix(R"({"y"}, {"x"})")), "collective_permute");
  EXPECT_EQ(steps(Matrix(R"({"x", "y"}, {})"), Matrix(R"({"x"}, {})", "backwards")),
            "collective_permute");
}

TEST(PartitionTest, PartialProductsAreReducedAsTheirUsersWant) {
  const auto steps = [](const std::string& result) {
    return CollectivesOf(*Partitioned(Module("(%a: " + Matrix(R"({}, {"x"})") + ", %b: $M) -> (" +
                                             Matrix(result) + R"() {
        %r = stablehlo.dot %a, %b : ($M, $M) -> $M
        return %r : $M })"))
                              .main);
  };
  EXPECT_EQ(steps(""), "all_reduce");
  EXPECT_EQ(steps(R"({"x"}, {})"), "reduce_scatter");
}

TEST(PartitionTest, PortsSayTheirTilings) {
  const Signature signature =
      Partitioned(Module("(%a: $M {tf.aliasing_output = 1}) -> (" + Matrix(R"({"y"}, {})") + ", " +
                         Matrix("{}, {}") + R"(, $M) {
      %t = stablehlo.transpose %a, dims = [1, 0] : ($M) -> $M
      return %t, %a, %t : $M, $M, $M })"))
          .signature;
  EXPECT_EQ(signature.parameters[0].shape.dims, (Dims{4, 2}));
  EXPECT_EQ(signature.parameters[0].tiling, (Tiling{{4, 4}, {1, 2}, {0, 2, 1, 3}}));
  EXPECT_EQ(signature.parameters[0].aliased_result, -1);
  EXPECT_EQ(signature.results[1].tiling, (Tiling{{4, 4}, {1, 1}, {0, 1, 2, 3}}));
  EXPECT_EQ(signature.results[2].tiling, (Tiling{{4, 4}, {2, 1}, {0, 2, 1, 3}}));
}

TEST(PartitionTest, LoopsKeepTheirStateInTiles) {
  const Program program = Partitioned(Module("(%a: " + Matrix(R"({"x"}, {"y"})") + R"() -> $M {
      %zeros = stablehlo.constant dense<0> : $M
      %zero = stablehlo.constant dense<0> : $I
      %r:2 = stablehlo.while(%sum = %zeros, %i = %zero) : $M, $I cond {
        %three = stablehlo.constant dense<3> : $I
        %more = stablehlo.compare LT, %i, %three : ($I, $I) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %one = stablehlo.constant dense<1> : $I
        %j = stablehlo.add %i, %one : $I
        %next = stablehlo.add %sum, %a : $M
        stablehlo.return %next, %j : $M, $I
      }
      return %r#0 : $M })"));
  EXPECT_EQ(CollectivesOf(*program.main), "");
  EXPECT_EQ(program.signature.results[0].shape.dims, (Dims{2, 2}));
}

TEST(PartitionTest, ReportsWhatItGathers) {
  std::string report;
  Partitioned(Module("(%a: " + Matrix(R"({"x"}, {"y"})") + R"() -> $M {
      %r = stablehlo.reverse %a, dims = [1] : $M loc("model.py":7:3)
      return %r : $M })"),
              &report);
  EXPECT_THAT(
      report,
      ::testing::MatchesRegex(
          "stablehlo.reverse at .*: operand 0, tensor<4x4xi32>, is gathered along \\[1\\]\n"));
}

TEST(PartitionTest, ALookupLeavesItsTableSplit) {
  const Program program = Partitioned(
      Module("(%table: " + Matrix(R"({"x", "y"}, {})") + R"(, %i: $2) -> tensor<2x4xi32> {
      %r = "stablehlo.torch_index_select"(%table, %i) : ($M, $2) -> tensor<2x4xi32>
      return %r : tensor<2x4xi32> })"));
  EXPECT_EQ(CollectivesOf(*program.main), "all_reduce");
}

TEST(PartitionTest, ArraysOfAGroupAreSplitAlike) {
  const Program program =
      Must(ToDeviceProgram(Module("(%a: " + Matrix(R"({"x"}, {})") + R"(, %b: $M) -> $M {
      sdy.sharding_group %a group_id=7 : $M
      sdy.sharding_group %b group_id=7 : $M
      return %b : $M })")));
  EXPECT_EQ(program.signature.results[0].shape.dims, (Dims{2, 4}));
}

TEST(PartitionTest, AHostCallbackRunsOnceOnWholeArrays) {
  const Program program =
      Must(ToDeviceProgram(Module("(%a: tensor<4xi32>"
                                  R"( {sdy.sharding =
      #sdy.sharding<@backwards, [{"x"}]>}) -> $2 {
      %t = stablehlo.after_all : !stablehlo.token
      %s = "stablehlo.send"(%a, %t) {is_host_transfer = true, sdy.sharding =
          #sdy.sharding_per_value<[<mesh<[], device_ids=[2]>, []>]>} : (tensor<4xi32>, !stablehlo.token) -> !stablehlo.token
      %r, %u = "stablehlo.recv"(%s) {is_host_transfer = true, mhlo.sharding = "{maximal device=2}"}
          : (!stablehlo.token) -> ($2, !stablehlo.token)
      return %r : $2 })")));
  std::vector<reference::Device> devices;
  for (int64_t i = 0; i < 4; ++i)
    devices.push_back({{Literal::FromInts({ElementType::kI32, {1}}, Dims{i})}});
  devices[2].from_host = {Literal::FromInts({ElementType::kI32, {2}}, Dims{8, 9})};
  ASSERT_EQ(reference::EvaluateOnDevices(*Lowered(program), devices), absl::OkStatus());
  EXPECT_EQ(IntsOf(devices[2].to_host.at(0)), (Dims{3, 2, 1, 0}));
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(devices[i].to_host.size(), i == 2 ? 1 : 0);
    EXPECT_EQ(IntsOf(devices[i].results[0]), (Dims{8, 9}));
  }
}

TEST(PartitionTest, InAManualRegionAnEffectRunsForEachTile) {
  const Program program =
      Must(ToDeviceProgram(Module(R"((%a: $2 {sdy.sharding = #sdy.sharding<@mesh, [{}]>}) {
      sdy.manual_computation(%a) in_shardings=[<@mesh, [{"y"}]>] out_shardings=[] manual_axes={"y"} (%b: tensor<1xi32>) {
        %t = stablehlo.after_all : !stablehlo.token
        %s = "stablehlo.outfeed"(%b, %t) : (tensor<1xi32>, !stablehlo.token) -> !stablehlo.token
        sdy.return
      } : ($2) -> ()
      return })")));
  std::vector<reference::Device> devices(
      4, {{Literal::FromInts({ElementType::kI32, {2}}, Dims{8, 9})}});
  ASSERT_EQ(reference::EvaluateOnDevices(*Lowered(program), devices), absl::OkStatus());
  EXPECT_EQ(IntsOf(devices[0].to_host.at(0)), Dims{8});
  EXPECT_EQ(IntsOf(devices[1].to_host.at(0)), Dims{9});
  EXPECT_TRUE(devices[2].to_host.empty() && devices[3].to_host.empty());
}

TEST(PartitionTest, ManualRegionsNestAndLeaveOtherAxesSplit) {
  const Program program = Must(ToDeviceProgram(Load("nested.mlirbc")));
  const Literal x = Literal::FromInts({ElementType::kI32, {4, 2}}, Sequence(8));
  EXPECT_EQ(IntsOf(RunInTiles(program, {x})[0]), (Dims{10, 12, 2, 4}));
  EXPECT_EQ(CollectivesOf(*program.main), "all_reduce collective_permute");
  EXPECT_EQ(program.signature.results[0].shape.dims, (Dims{1, 1}));
}

TEST(PartitionTest, ReadsGspmd) {
  const Program program = Must(ToDeviceProgram(
      Module(R"((%a: tensor<4xi32> {mhlo.sharding = "{devices=[4]3,1,2,0}"}) -> tensor<4xi32> {
      %s = stablehlo.custom_call @Sharding(%a) {mhlo.sharding = "{devices=[2,2]<=[2,2]T(1,0) last_tile_dim_replicate}"}
          : (tensor<4xi32>) -> tensor<4xi32>
      %tile = stablehlo.custom_call @SPMDFullToShardShape(%s) {mhlo.sharding = "{manual}"} : (tensor<4xi32>) -> $2
      %flipped = stablehlo.reverse %tile, dims = [0] : $2
      %m = stablehlo.custom_call @Sharding(%flipped) {mhlo.sharding = "{manual}"} : ($2) -> $2
      %r = stablehlo.custom_call @SPMDShardToFullShape(%m) {mhlo.sharding = "{devices=[2,2]0,2,1,3 last_tile_dim_replicate}"}
          : ($2) -> tensor<4xi32>
      return %r : tensor<4xi32> })")));
  EXPECT_EQ(program.signature.parameters[0].tiling, (Tiling{{4}, {4}, {3, 1, 2, 0}}));
  EXPECT_EQ(
      IntsOf(RunInTiles(program, {Literal::FromInts({ElementType::kI32, {4}}, Sequence(4))})[0]),
      (Dims{1, 0, 3, 2}));
}

TEST(PartitionTest, NamesWhatIsWrongWithASharding) {
  const auto passing = [](const std::string& type) {
    return Module("(%a: " + type + ") { return }");
  };
  EXPECT_EQ(ErrorOf(passing(Matrix(R"({"x"}, {})")), 8),
            "parameter 0: its sharding is for 4 devices, but the partition count is 8");
  EXPECT_THAT(ErrorOf(passing(Matrix(R"({"x"}, {"x"})"))), HasSubstr("uses an axis twice"));
  EXPECT_THAT(ErrorOf(passing(Matrix(R"({}, {}, {"x"})"))), HasSubstr("more axes than"));
  EXPECT_THAT(ErrorOf(passing(R"($2 {sdy.sharding = #sdy.sharding<@backwards, [{"x"}]>})")),
              HasSubstr("does not divide tensor<2xi32>"));
  EXPECT_THAT(
      [&] { passing(Matrix(R"({"z"}, {})")); },
      ::testing::ThrowsMessage<std::runtime_error>(HasSubstr("the mesh has no axis \"z\"")));
  EXPECT_THAT(ErrorOf(Load("nested.mlirbc"), 1), HasSubstr("count is 1"));
}

TEST(PartitionTest, ADamagedProgramIsRefusedOrPartitioned) {
  const std::string bytes = Bytes("nested.mlirbc");
  int refused = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    for (const int flipped : {0x02, 0x04, 0x08}) {
      std::string damaged = bytes;
      damaged[i] = static_cast<char>(damaged[i] ^ flipped);
      const absl::StatusOr<Program> read = ReadProgram(damaged, "in");
      if (!read.ok()) continue;
      const absl::StatusOr<Program> program = ToDeviceProgram(*read);
      ASSERT_FALSE(absl::IsInternal(program.status())) << i << ": " << program.status();
      if (program.ok()) Lowered(*program);
      refused += program.ok() ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 0);
}

Dims MultiplicationCounts(const Graph& graph) {
  Dims counts;
  for (const Op* dot : Find(graph, Opcode::kDot)) {
    counts.push_back(dot->shape().elements() *
                     Product(Pick(dot->operands[0].dims(), DotAxes::Of(*dot).lhs_contracting)));
  }
  return counts;
}

TEST(PartitionTest, ATransformerStepSplitsEveryDotFourWays) {
  const Program program = Load("transformer.mlirbc");
  const Program whole = Must(ToDeviceProgram(program, 1, 1));
  std::string report;
  const Program split = Must(ToDeviceProgram(program, 0, 0, &report));
  Dims quarters = MultiplicationCounts(*whole.main);
  for (int64_t& count : quarters) count /= 4;
  EXPECT_EQ(quarters.size(), 21);
  EXPECT_EQ(MultiplicationCounts(*split.main), quarters);
  EXPECT_EQ(report, "");
  EXPECT_THAT(CollectivesOf(*Lowered(split)), ::testing::MatchesRegex("(all_reduce ?){1,6}"));

  const Literals arguments = ArgumentsFor(*whole.main);
  const Literals expected = Must(reference::Evaluate(*whole.main, arguments));
  const Literals results = RunInTiles(split, arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    if (i > 0) {
      EXPECT_EQ(split.signature.results[i].tiling, split.signature.parameters[i - 1].tiling);
    }
    for (int64_t k = 0; k < results[i].shape().elements(); ++k) {
      EXPECT_NEAR(results[i].DoubleAt(k), expected[i].DoubleAt(k), 1e-5);
    }
  }
}

}  // namespace
}  // namespace tenon::test

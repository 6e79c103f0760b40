#include "core/ir/collectives.h"

#include "absl/strings/str_replace.h"
#include "core/ir/printer.h"
#include "core/passes/pipeline.h"
#include "tests/partition/support.h"

namespace tenon::test {
namespace {

// A function from %x, which is [1, 2] on device 0, [3, 4] on device 1 and so on, to %r.
std::string Main(const std::string& body, const std::string& result = "$2") {
  return "func.func @main(%x: $2) -> " + result + " {\n" + body + "\nreturn %r : " + result + "}";
}

std::string Apply(const std::string& op, const std::string& rest,
                  const std::string& result = "$2") {
  return Main("%r = \"stablehlo." + op + "\"(%x) " + rest + " : ($2) -> " + result, result);
}

std::string Listed(const std::string& name, const Groups& groups) {
  std::string rows;
  for (const Dims& group : groups)
    absl::StrAppend(&rows, rows.empty() ? "" : ", ", ToString(group));
  return absl::StrCat(name, " = dense<[", rows, "]> : tensor<", groups.size(), "x",
                      groups[0].size(), "xi64>");
}

std::string In(const Groups& groups, const std::string& more = "") {
  return "{" + Listed("replica_groups", groups) + more + "}";
}

constexpr char kChannel[] = ", channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>";

std::vector<reference::Device> Devices(int count) {
  std::vector<reference::Device> devices;
  for (int64_t i = 0; i < count; ++i) {
    devices.push_back({{Literal::FromInts({ElementType::kI32, {2}}, Dims{2 * i + 1, 2 * i + 2})}});
  }
  return devices;
}

Groups ResultsOf(const Graph& graph, int count) {
  std::vector<reference::Device> devices = Devices(count);
  EXPECT_EQ(reference::EvaluateOnDevices(graph, devices), absl::OkStatus());
  Groups results;
  for (const reference::Device& device : devices) results.push_back(IntsOf(device.results.at(0)));
  return results;
}

// Each device's result, which lowering and printing must not change.
Groups Results(const std::string& text, int replicas, int partitions = 1) {
  const Program program = Must(ToDeviceProgram(Parse(Print(Parse(text))), replicas, partitions));
  Groups results = ResultsOf(*program.main, replicas * partitions);
  EXPECT_EQ(ResultsOf(*Lowered(program), replicas * partitions), results);
  EXPECT_EQ(ResultsOf(*Must(ToDeviceProgram(Parse(Print(program)))).main, replicas * partitions),
            results);
  return results;
}

std::string ErrorOf(const std::string& text, int replicas, int partitions = 1) {
  return std::string(ToDeviceProgram(Parse(text), replicas, partitions).status().message());
}

Region Compiled(const std::string& text, int replicas) {
  return Must(
      RunPasses(Must(ToDeviceProgram(Parse(text), replicas)).main, {}, {.verify_each_pass = true}));
}

TEST(CollectivesTest, ChannelModesBecomeDeviceGroups) {
  const auto groups = [](const std::string& op, const std::string& rest) {
    return GroupsOf(*Must(ToDeviceProgram(Parse(Apply(op, rest)), 2, 2)).main->results[0].op);
  };
  EXPECT_EQ(groups("all_reduce", "$ADD " + In({{1, 0}})), (Groups{{2, 0}, {3, 1}}));
  EXPECT_EQ(groups("all_reduce", "$ADD"), (Groups{{0, 2}, {1, 3}}));
  EXPECT_EQ(groups("all_reduce", "$ADD " + In({{0, 1}}, kChannel)), (Groups{{0, 2, 1, 3}}));
  EXPECT_EQ(groups("all_reduce", "$ADD " + In({{0, 3}, {2, 1}},
                                              absl::StrCat(kChannel, ", use_global_device_ids"))),
            (Groups{{0, 3}, {2, 1}}));
  EXPECT_EQ(groups("collective_broadcast", In({{1, 0}}, kChannel)), (Groups{{1, 0}, {3, 2}}));
  EXPECT_EQ(groups("all_reduce", R"($ADD {use_global_device_ids, replica_groups =
      #stablehlo.replica_group_mesh_axes<mesh = #stablehlo.mesh<axes = [
        #stablehlo.mesh_axis<name = "x", size = 2>, #stablehlo.mesh_axis<name = "y", size = 2>]>,
      axes = [#stablehlo.axis_ref<name = "y">, #stablehlo.axis_ref<name = "x">]>})"),
            (Groups{{0, 2, 1, 3}}));
}

TEST(CollectivesTest, DevicesKnowTheirNumbers) {
  EXPECT_EQ(Results(Main("%r = stablehlo.replica_id : tensor<ui32>", "tensor<ui32>"), 2, 3),
            (Groups{{0}, {0}, {0}, {1}, {1}, {1}}));
  EXPECT_EQ(Results(Main("%r = stablehlo.partition_id : tensor<ui32>", "tensor<ui32>"), 2, 3),
            (Groups{{0}, {1}, {2}, {0}, {1}, {2}}));
}

TEST(CollectivesTest, ReducesInTheOrderOfTheGroup) {
  EXPECT_EQ(Results(Apply("all_reduce", "$ADD"), 2), (Groups{{4, 6}, {4, 6}}));
  EXPECT_EQ(Results(Apply("all_reduce", "$FOLD " + In({{2, 0, 1}})), 3), Groups(3, {513, 624}));
  EXPECT_EQ(Results(Apply("all_reduce", "$FOLD " + In({{1, -1}, {2, 0}})), 3),
            (Groups{{51, 62}, {3, 4}, {51, 62}}));
  for (const auto& [reducer, expected] :
       {std::pair{"$ADD ", Groups{{6}, {4}}}, std::pair{"$FOLD ", Groups{{42}, {31}}}}) {
    EXPECT_EQ(Results(Apply("reduce_scatter", reducer + In({{1, 0}}, ", scatter_dimension = 0"),
                            "tensor<1xi32>"),
                      2),
              expected);
  }
  EXPECT_EQ(Results(Apply("collective_reduce", "$ADD " + In({{2, 0}})), 3),
            (Groups{{0, 0}, {0, 0}, {6, 8}}));
}

TEST(CollectivesTest, MovesDataAlongAnyAxis) {
  const std::string column = "%c = stablehlo.reshape %x : ($2) -> tensor<2x1xi32>\n";
  EXPECT_EQ(Results(Main(column + R"(%r = "stablehlo.all_gather"(%c) {all_gather_dim = 1}
      : (tensor<2x1xi32>) -> tensor<2x2xi32>)",
                         "tensor<2x2xi32>"),
                    2),
            Groups(2, {1, 3, 2, 4}));
  EXPECT_EQ(Results(Main(column + R"(%r = "stablehlo.all_to_all"(%c) {split_dimension = 0,
      concat_dimension = 1, split_count = 2} : (tensor<2x1xi32>) -> tensor<1x2xi32>)",
                         "tensor<1x2xi32>"),
                    2),
            (Groups{{1, 3}, {2, 4}}));
  EXPECT_EQ(Results(Apply("collective_permute",
                          "{" + Listed("source_target_pairs", {{0, 1}, {1, 2}}) + "}"),
                    3),
            (Groups{{0, 0}, {1, 2}, {3, 4}}));
  EXPECT_EQ(Results(Apply("collective_broadcast", In({{2, 1}})), 3),
            (Groups{{0, 0}, {5, 6}, {5, 6}}));
  EXPECT_EQ(Results(Main(R"(%root = stablehlo.constant dense<1> : tensor<1xi32>
      %r = "stablehlo.collective_broadcast"(%x, %root) )" +
                         In({{2, 1}}, ", has_dynamic_root") + " : ($2, tensor<1xi32>) -> $2"),
                    3),
            (Groups{{0, 0}, {3, 4}, {3, 4}}));
}

TEST(CollectivesTest, ASendAndItsRecvBecomeAPermute) {
  const std::string text =
      Main(absl::StrReplaceAll(R"(%t = stablehlo.after_all : !stablehlo.token
      %s = "stablehlo.send"(%x, %t) {$P} : ($2, !stablehlo.token) -> !stablehlo.token
      %r, %u = "stablehlo.recv"(%s) {$P} : (!stablehlo.token) -> ($2, !stablehlo.token))",
                               {{"$P", Listed("source_target_pairs", {{0, 2}, {2, 0}})}}));
  EXPECT_EQ(Results(text, 3), (Groups{{5, 6}, {0, 0}, {1, 2}}));
  EXPECT_EQ(CollectivesOf(*Compiled(text, 3)), "collective_permute");
}

TEST(CollectivesTest, ReadsHlo) {
  EXPECT_EQ(Results(R"(HloModule m
      add { a = s32[] parameter(0)
            b = s32[] parameter(1)
            ROOT c = s32[] add(a, b) }
      ENTRY e {
        x = s32[2] parameter(0)
        g = s32[4] all-gather(x), dimensions={0}, replica_groups=[2,2]<=[2,2]T(1,0)
        s = s32[2] reduce-scatter(g), dimensions={0}, replica_groups=mesh['x'=4] {'x':(2)2}, to_apply=add
        t = (s32[2], s32[2]) all-to-all(s, x), replica_groups={{0,1},{2,3}}
        q = s32[2] get-tuple-element(t), index=1
        p = s32[2] all-reduce(q), to_apply=add,
            replica_groups=mesh['a'=2,'b'=2], device_ids=([2,2]T(1,0)) {'b'}
        k = token[] after-all()
        o = (s32[2], u32[], token[]) send(p, k), frontend_attributes={_xla_send_recv_source_target_pairs="{{0,3},{1,2}}"}
        d = token[] send-done(o)
        i = (s32[2], u32[], token[]) recv(d), frontend_attributes={_xla_send_recv_source_target_pairs="{{0,3},{1,2}}"}
        j = (s32[2], token[]) recv-done(i)
        ROOT r = s32[2] get-tuple-element(j), index=0
      })",
                    4),
            (Groups{{0, 0}, {0, 0}, {10, 12}, {24, 28}}));
}

TEST(CollectivesTest, NamesWhatIsWrongWithGroups) {
  EXPECT_EQ(ErrorOf(Apply("all_reduce", "$ADD " + In({{0, 2}})), 2),
            "stablehlo.all_reduce at in:2:1: it names replica 2, but the replica count is 2");
  EXPECT_THAT(ErrorOf(Apply("all_reduce", "$ADD " + In({{1, 1}})), 2), HasSubstr("listed twice"));
  EXPECT_THAT(ErrorOf(Apply("all_reduce", "$ADD " + In({{0, 1}})), 3), HasSubstr("2 of the 3"));
  EXPECT_THAT(ErrorOf(Apply("all_gather", "{all_gather_dim = 0}", "tensor<4xi32>"), 3),
              HasSubstr("tensor<6xi32>"));
  EXPECT_THAT(ErrorOf(Apply("collective_permute",
                            "{" + Listed("source_target_pairs", {{0, 1}, {1, 1}}) + "}"),
                      2),
              HasSubstr("a target twice"));
  EXPECT_THAT(ErrorOf(Apply("all_reduce", "$ADD"), 1 << 20, 1 << 20),
              HasSubstr("1 to 4096 devices"));
}

TEST(LoweringTest, GroupsOfOneVanish) {
  const std::string text = Apply("all_reduce", "$ADD " + In({{0}}));
  EXPECT_FALSE(Must(RunPasses(Parse(text).main, {}, {}))->spans_devices);
  EXPECT_FALSE(Compiled(Apply("all_reduce", "$ADD " + In({{0}, {1}})), 2)->spans_devices);
}

TEST(LoweringTest, LeavesTheRuntimeFewTypesAndReducers) {
  const auto compiled = [](const char* op, const char* type) {
    return Compiled(absl::StrReplaceAll(R"(func.func @main(%x: tensor<3x$T>) -> tensor<3x$T> {
        %r = "stablehlo.all_reduce"(%x) ({ ^bb0(%a: tensor<$T>, %b: tensor<$T>):
          %c = stablehlo.$O %a, %b : tensor<$T>
          stablehlo.return %c : tensor<$T> }) : (tensor<3x$T>) -> tensor<3x$T>
        return %r : tensor<3x$T> })",
                                        {{"$T", type}, {"$O", op}}),
                    2);
  };
  EXPECT_EQ(CollectivesOf(*compiled("maximum", "bf16")), "all_reduce");
  EXPECT_EQ(CollectivesOf(*compiled("xor", "i32")), "all_gather");
  EXPECT_EQ(CollectivesOf(*compiled("maximum", "f8E5M2")), "all_gather");
  EXPECT_EQ(CollectivesOf(*compiled("or", "i1")), "all_gather");
  const Region sum = compiled("add", "complex<f32>");
  EXPECT_EQ(Find(*sum, Opcode::kAllReduce).at(0)->shape(), (Shape{ElementType::kF32, {3, 2}}));
  EXPECT_EQ(ReductionOf(*Find(*sum, Opcode::kAllReduce).at(0)), Opcode::kAdd);
  const Region product = compiled("multiply", "complex<f32>");
  EXPECT_EQ(Find(*product, Opcode::kAllGather).at(0)->shape(),
            (Shape{ElementType::kF32, {2, 3, 2}}));
}

// A library's ring would round after each device.
TEST(LoweringTest, LeavesNoNarrowSumOfManyDevicesToATransport) {
  const auto compiled = [](const char* size, int devices) {
    return Compiled(absl::StrReplaceAll(R"(func.func @main(%x: $T) -> $T {
        %r = "stablehlo.all_reduce"(%x) ({ ^bb0(%a: tensor<bf16>, %b: tensor<bf16>):
          %c = stablehlo.add %a, %b : tensor<bf16>
          stablehlo.return %c : tensor<bf16> }) : ($T) -> $T
        return %r : $T })",
                                        {{"$T", absl::StrCat("tensor<", size, "xbf16>")}}),
                    devices);
  };
  const auto summed_type = [](const Region& graph) {
    return Find(*graph, Opcode::kAllReduce).at(0)->shape().type;
  };
  EXPECT_EQ(summed_type(compiled("3", 2)), ElementType::kBF16);
  EXPECT_EQ(summed_type(compiled("3", 3)), ElementType::kF32);
  EXPECT_EQ(CollectivesOf(*compiled("100000", 3)), "all_to_all all_gather");
}

TEST(LoweringTest, CombinesIndependentAllReduces) {
  const std::string text = Main(R"(%y = stablehlo.multiply %x, %x : $2
      %a:2 = "stablehlo.all_reduce"(%x, %y) $ADD : ($2, $2) -> ($2, $2)
      %b = stablehlo.subtract %a#1, %a#0 : $2
      %z = stablehlo.negate %x : $2
      %c = "stablehlo.all_reduce"(%z) $ADD : ($2) -> $2
      %d = stablehlo.add %b, %c : $2
      %r = "stablehlo.all_reduce"(%d) $ADD : ($2) -> $2)");
  EXPECT_EQ(Results(text, 2), Groups(2, {4, 16}));
  EXPECT_EQ(CollectivesOf(*Compiled(text, 2)), "all_reduce all_reduce");
}

}  // namespace
}  // namespace tenon::test

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "tests/scratch_folder.h"
#include "tools/format.h"
#include "tools/npy.h"

namespace tenon::tools {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::string Npy(const std::string& header, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

std::string Header(const std::string& descr, const std::string& shape,
                   const char* order = "False") {
  return "{'descr': '" + descr + "', 'fortran_order': " + order + ", 'shape': " + shape + ", }  \n";
}

std::string WhyNot(const std::string& file) {
  try {
    ParseNpy(file, TENON_TYPE_F32);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "";
}

TEST(Npy, ReadsEveryVersionAndSpelling) {
  for (const char version : {1, 2, 3}) {
    const HostArray array = ParseNpy(Npy(Header("|i1", "(2,)"), "ab", version), TENON_TYPE_I8);
    EXPECT_THAT(array.dims, ElementsAre(2));
    EXPECT_EQ(array.bytes, "ab");
  }
  const HostArray odd = ParseNpy(
      Npy(R"({ "shape" :( 1L , 2L ),"fortran_order":True,"descr":"u1"})", "ab"), TENON_TYPE_I8);
  EXPECT_EQ(ToString(odd.shape()), "tensor<1x2xui8>");
  EXPECT_TRUE(odd.column_major);
}

TEST(Npy, SwapsEachPartOfABigEndianNumber) {
  EXPECT_EQ(ParseNpy(Npy(Header(">c8", "()"), "abcdefgh"), TENON_TYPE_C64).bytes, "dcbahgfe");
  EXPECT_EQ(ParseNpy(Npy(Header(">i2", "(2,)"), "abcd"), TENON_TYPE_I16).bytes, "badc");
}

TEST(Npy, ReadsBackEveryTypeThatItWrites) {
  const int64_t dims[] = {2, 1, 3};
  for (int32_t type = TENON_TYPE_BOOL; tenon_type_name(type) != nullptr; ++type) {
    if (type == TENON_TYPE_TOKEN) continue;
    for (int rank = 0; rank <= 3; ++rank) {
      const HostArray array = HostArray::Zeros({type, rank, dims});
      EXPECT_EQ(NpyHeader(array).size() % 64, 0);
      EXPECT_EQ(ToString(ParseNpy(NpyHeader(array) + array.bytes, type).shape()),
                ToString(array.shape()));
    }
  }
}

TEST(Npy, SaysWhatIsWrongWithAFile) {
  const std::string good = Npy(Header("<f4", "(1,)"), "abcd");
  EXPECT_EQ(WhyNot(good), "");
  for (size_t size = 0; size < good.size(); ++size) EXPECT_NE(WhyNot(good.substr(0, size)), "");
  EXPECT_THAT(WhyNot(good + "e"), HasSubstr("takes 4 bytes, but the file holds 5"));
  EXPECT_THAT(WhyNot("PK\3\4"), HasSubstr("not a .npy file"));
  EXPECT_THAT(WhyNot(Npy("{}", "", 4)), HasSubstr("version 4"));
  EXPECT_THAT(WhyNot(Npy("{}", "")), HasSubstr("lacks"));
  EXPECT_THAT(WhyNot(Npy("{'descr': [('a', '<f4')]}", "")), HasSubstr("records"));
  EXPECT_THAT(WhyNot(Npy(Header("|O", "()"), "")), HasSubstr("NumPy's 'O'"));
  EXPECT_THAT(WhyNot(Npy(Header("<f4", "(-1,)"), "")), HasSubstr("expected a size"));
  EXPECT_THAT(WhyNot(Npy(Header("<f4", "(4294967296, 4294967296)"), "")), HasSubstr("too large"));
}

TEST(Format, LeavesOutTheMiddleOfLargeArrays) {
  EXPECT_EQ(FormatElements({TENON_TYPE_U8, {2, 2}, false, "\1\2\3\4"}), "[[1, 2],\n [3, 4]]");
  EXPECT_EQ(FormatElements({TENON_TYPE_I8, {999}, false, std::string(999, -1)}),
            "[-1, -1, -1, ..., -1, -1, -1]");
}

class Command : public testing::Test {
 protected:
  Command() {
    folder_.Write("negate.mlir", R"(
      func.func @main(%x: tensor<2x2xi8> {tf.aliasing_output = 0 : i32}) -> tensor<2x2xi8> {
        %y = stablehlo.negate %x : tensor<2x2xi8>
        return %y : tensor<2x2xi8>
      })");
    folder_.Write("x.npy", Npy(Header("|i1", "(2, 2)", "True"), "\1\2\3\4"));
  }

  // Returns all that the command prints.
  std::string Tenon(const std::string& arguments, int expected_status = 0,
                    const std::string& environment = "") {
    const std::string line = "cd '" + folder_.path() + "' && " + environment +
                             " '" TENON_COMMAND "' " + arguments + " >output 2>&1";
    // NOLINTNEXTLINE(bugprone-command-processor): the tests use the command as a shell does.
    const int status = std::system(line.c_str());
    const std::string output = ContentOf(folder_.path() + "/output");
    EXPECT_EQ(WEXITSTATUS(status), expected_status) << output;
    return output;
  }

  ScratchFolder folder_;
};

TEST_F(Command, ListsDevicesBesidePluginsThatItPassesOver) {
  const std::string output = Tenon("devices", 0, "TENON_PLUGIN_PATH='" FAKE_PLUGIN_FOLDER "'");
  EXPECT_THAT(output, HasSubstr("passed over: it is too new"));
  EXPECT_THAT(output, HasSubstr("\ncpu "));
  EXPECT_THAT(Tenon("devices --plugin abacus", 1), HasSubstr("no plugin named \"abacus\""));
}

TEST_F(Command, ShowsASignature) {
  EXPECT_THAT(Tenon("signature negate.mlir"),
              HasSubstr("parameter 0: tensor<2x2xi8>, donated to result 0"));
}

TEST_F(Command, PrintsOrWritesResults) {
  EXPECT_EQ(Tenon("run negate.mlir x.npy --plugin sample"),
            "result 0: tensor<2x2xi8>\n[[-1, -3],\n [-2, -4]]\n");
  EXPECT_EQ(Tenon("run negate.mlir x.npy --out a/b"), "");
  EXPECT_THAT(Tenon("run negate.mlir a/b/result0.npy"), HasSubstr("[[1, 3],\n [2, 4]]"));
}

TEST_F(Command, MakesUpAndPrintsTypesThatNumpyLacks) {
  folder_.Write("half.mlir", R"(
    func.func @main(%x: tensor<3xbf16>) -> (tensor<3xbf16>, tensor<bf16>) {
      %c = stablehlo.constant dense<1.5> : tensor<bf16>
      return %x, %c : tensor<3xbf16>, tensor<bf16>
    })");
  const std::string output = Tenon("run half.mlir --random");
  EXPECT_THAT(output, HasSubstr("tensor<bf16>\n1.5\n"));
  EXPECT_EQ(Tenon("run half.mlir --random"), output);
  EXPECT_NE(Tenon("run half.mlir --random --seed 1"), output);
}

TEST_F(Command, ExplainsBadInput) {
  folder_.Write("short.npy", Npy(Header("|i1", "(1,)"), "a"));
  EXPECT_THAT(Tenon("run negate.mlir short.npy", 1),
              HasSubstr("argument 0 (short.npy): expected tensor<2x2xi8>, got tensor<1xi8>"));
  EXPECT_THAT(Tenon("run negate.mlir", 1), HasSubstr("takes 1 argument, got 0"));
  EXPECT_THAT(Tenon("run missing.mlir", 1), HasSubstr("cannot read missing.mlir"));
  EXPECT_THAT(Tenon("run .", 1), HasSubstr("Is a directory"));
  EXPECT_THAT(Tenon("run negate.mlir x.npy --out x.npy", 1), HasSubstr("cannot create x.npy"));
  EXPECT_THAT(Tenon("compile negate.mlir --target abacus", 1), HasSubstr("abacus"));
}

TEST_F(Command, ExplainsAProgramAndKeepsItsNamesAsText) {
  folder_.Write("odd.mlir", R"mlir(func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
      %y = stablehlo.sine %x : tensor<64xf32> loc("<b>\"\1B\FF.py":7:1)
      return %y : tensor<64xf32>
    })mlir");
  EXPECT_THAT(Tenon("explain odd.mlir"), HasSubstr("<b>\"?"));
  EXPECT_THAT(Tenon("explain odd.mlir --measure", 1), HasSubstr("takes 1 argument"));
  const std::string json = Tenon("explain odd.mlir --random --json --html page --trace trace");
  EXPECT_EQ(nlohmann::json::parse(json)["kernels"][0]["flops"], 64);
  const std::string page = ContentOf(folder_.path() + "/page");
  EXPECT_THAT(page, HasSubstr("&lt;b&gt;&quot;"));
  EXPECT_THAT(page, testing::Not(HasSubstr("<b>")));
  const auto trace = nlohmann::json::parse(ContentOf(folder_.path() + "/trace"));
  EXPECT_EQ(trace["traceEvents"][1]["ph"], "X");
}

TEST_F(Command, CompilesAndBenchmarks) {
  EXPECT_THAT(Tenon("compile negate.mlir --dump dump"), HasSubstr("results      4 B"));
  EXPECT_NE(ContentOf(folder_.path() + "/dump/code.s"), "");
  EXPECT_THAT(Tenon("bench negate.mlir --random --seconds 0 --json"), HasSubstr("\"runs\":3"));
}

}  // namespace
}  // namespace tenon::tools

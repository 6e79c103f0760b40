// Finding plugins, and what core learns of its process.
#include <gmock/gmock.h>

#include <map>

#include "core/runtime/plugins/backend.h"
#include "core/runtime/process_limits.h"
#include "core/runtime/sized_struct.h"
#include "tests/scratch_folder.h"

namespace tenon {
namespace {

using testing::HasSubstr;

const std::string kFakes = FAKE_PLUGIN_FOLDER;

Options Choose(const std::string& plugin, const std::string& path) {
  Options options;
  options.Set("plugin", plugin);
  options.Set("plugin_path", path);
  return options;
}

std::string WhyNot(const Options& options) {
  return std::string(Backend::Open(options).status().message());
}

TEST(Plugins, EachIsUsableOrHasAReason) {
  const ScratchFolder folder;
  const std::string library = ContentOf(kFakes + "/libtenon_plugin_deferred.so");
  folder.Write("libtenon_plugin_text.so", std::string(1000, 'x'));
  folder.Write("libtenon_plugin_empty.so", "");
  folder.Write("libtenon_plugin_cut.so", library.substr(0, 1000));
  folder.Write("libunrelated.so", "");

  std::map<std::string, std::string> problems;
  const auto plugins = Backend::Survey(Choose("", folder.path() + ":/no/such/folder:" + kFakes));
  for (const Plugin& plugin : plugins.value()) {
    problems[plugin.file.name] = std::string(plugin.problem.message());
  }
  EXPECT_EQ(problems.size(), 14);
  EXPECT_EQ(problems.at("deferred"), "");
  EXPECT_EQ(problems.at("newer_minor"), "");
  EXPECT_EQ(problems.at("shorter_table"), "");
  EXPECT_THAT(problems["text"], HasSubstr("cannot be loaded"));
  EXPECT_THAT(problems["empty"], HasSubstr("cannot be loaded"));
  EXPECT_THAT(problems["cut"], HasSubstr("truncated"));
  EXPECT_THAT(problems["no_entry"], HasSubstr("exports no tenon_plugin_entry"));
  EXPECT_THAT(problems["too_new"], HasSubstr("too new"));
  EXPECT_THAT(problems["incomplete"], HasSubstr("load, execute"));
  EXPECT_THAT(problems["failing_open"], HasSubstr("no driver"));
  EXPECT_THAT(problems["failing_describe"], HasSubstr("no answer"));
  EXPECT_THAT(problems["too_old"], HasSubstr("too old: it has plugin ABI 0."));
  EXPECT_THAT(problems["no_table"], HasSubstr("returned no table"));
}

TEST(Plugins, StructsOfOtherSizesAreCutOrExtended) {
  const auto newer = Backend::Open(Choose("newer_minor", kFakes)).value();
  EXPECT_EQ(newer->devices()[0].struct_size, sizeof(TenonDeviceDescription));
  ASSERT_NE(newer->peer_copy(), nullptr);
  EXPECT_NE(newer->peer_copy()->copy, nullptr);
  EXPECT_EQ(Backend::Open(Choose("shorter_table", kFakes)).value()->table().extension, nullptr);
  EXPECT_EQ(Backend::Open(Choose("incomplete_extension", kFakes)).value()->peer_copy(), nullptr);
}

// As a later core sees a struct that has gained `added`.
struct Grown {
  size_t struct_size;
  int32_t first;
  int64_t added;
};

TEST(SizedStructs, AnOlderCallersStructEndsWhereItSays) {
  Grown older = {TENON_SIZE_THROUGH(Grown, first), 1, -1};
  EXPECT_EQ(older.struct_size, offsetof(Grown, added));
  EXPECT_EQ(Widened(&older).first, 1);
  EXPECT_EQ(Widened(&older).added, 0);
  EXPECT_FALSE(SetsUnknownFields(&older));

  FillSized(&older, {sizeof(Grown), 2, 3});
  EXPECT_EQ(older.struct_size, offsetof(Grown, added));
  EXPECT_EQ(older.first, 2);
  EXPECT_EQ(older.added, -1);
}

TEST(Plugins, TheFirstUsableOfOneNameWins) {
  const ScratchFolder broken, copy;
  const std::string name = "libtenon_plugin_deferred.so";
  broken.Write(name, "x");
  const std::string winner = copy.Write(name, ContentOf(kFakes + "/" + name));
  const Options options = Choose("deferred", broken.path() + ":" + copy.path() + ":" + kFakes);
  EXPECT_EQ(Backend::Open(options).value()->plugin().file.path, winner);
  EXPECT_EQ(Backend::Survey(options).value()[2].problem.message(), winner + " comes first");
}

TEST(Plugins, OpenByPathOrSayWhyNot) {
  EXPECT_EQ(WhyNot(Choose(kFakes + "/libtenon_plugin_deferred.so", "")), "");
  EXPECT_THAT(WhyNot(Choose("/no/such/library.so", "")), HasSubstr("No such file"));
  EXPECT_THAT(WhyNot(Choose("too_new", kFakes)), HasSubstr("too new"));
  EXPECT_THAT(WhyNot(Choose("tpu", kFakes)), HasSubstr("found: deferred, failing_describe"));
}

TEST(Plugins, TheWorkingDirectoryIsNeverSearched) {
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(kFakes);
  EXPECT_THAT(WhyNot(Choose("deferred", "::")), HasSubstr("no plugin named"));
  EXPECT_THAT(WhyNot(Choose("libtenon_plugin_deferred.so", "")), HasSubstr("no plugin named"));
  std::filesystem::current_path(before);
}

TEST(Options, TheEnvironmentOnlySuppliesDefaults) {
  setenv("TENON_SOME_COUNT", "7", 1);
  Options options;
  EXPECT_EQ(options.Integer("some_count", 1, 0).value(), 7);
  EXPECT_EQ(options.Integer("other_count", 1, 0).value(), 1);
  options.Set("some_count", "9");
  EXPECT_EQ(options.Integer("some_count", 1, 0).value(), 9);
  EXPECT_FALSE(options.Integer("some_count", 1, 0, 8).ok());
}

std::vector<std::string> FoldersOf(const ScratchFolder& root, const std::string& membership) {
  return CgroupFolders(root.Write("membership", membership), root.path());
}

TEST(Cgroups, TheTightestQuotaAboveTheGroupCounts) {
  const ScratchFolder root;
  root.Write("a/cpu.max", "250000 100000\n");
  root.Write("a/b/cpu.max", "max 100000\n");
  root.Write("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.Write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(CgroupQuota(FoldersOf(root, "0::/a/b\n")), 3);
  EXPECT_EQ(CgroupQuota(FoldersOf(root, "5:memory:/x\n4:cpu,cpuacct:/x\n")), 1);
  EXPECT_EQ(CgroupQuota(FoldersOf(root, "0::/c\n")), std::nullopt);
}

TEST(Cgroups, TheTightestLimitOnMemoryCountsWithoutCachedFiles) {
  const ScratchFolder root;
  root.Write("a/memory.max", "5000\n");
  root.Write("a/memory.stat", "anon 300\nfile 4000\nshmem 20\n");
  root.Write("a/b/memory.max", "max\n");
  root.Write("a/b/c/memory.max", "6000\n");
  const MemoryGroup version_2 = FindMemoryGroup(FoldersOf(root, "0::/a/b/c\n"), 9000).value();
  EXPECT_EQ(version_2.limit, 5000);
  EXPECT_EQ(version_2.BytesHeld(), 320);
  EXPECT_FALSE(FindMemoryGroup(FoldersOf(root, "0::/a/b/c\n"), 4000));

  root.Write("memory/memory.limit_in_bytes", "9223372036854771712\n");
  root.Write("memory/x/memory.limit_in_bytes", "7000\n");
  root.Write("memory/x/memory.stat", "rss 1\nshmem 2\ntotal_rss 100\ntotal_shmem 5\n");
  const MemoryGroup version_1 = FindMemoryGroup(FoldersOf(root, "5:memory:/x\n"), 9000).value();
  EXPECT_EQ(version_1.limit, 7000);
  EXPECT_EQ(version_1.BytesHeld(), 105);
}

}  // namespace
}  // namespace tenon

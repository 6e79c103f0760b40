// Layouts, the cache on disk and saved executables. tests/python/test_storage.py has more.
#include "tests/api/replicas.h"
#include "tests/scratch_folder.h"

namespace tenon {
namespace {

using replicas::Program;
using testing::ElementsAre;
using Layout = std::shared_ptr<TenonLayout>;

constexpr char kScaleRows[] = R"(
  func.func @main(%x: tensor<2x3xf32>, %s: tensor<2xf32>) -> tensor<2x3xf32> {
    %b = stablehlo.broadcast_in_dim %s, dims = [0] : (tensor<2xf32>) -> tensor<2x3xf32>
    %y = stablehlo.multiply %x, %b : tensor<2x3xf32>
    return %y : tensor<2x3xf32>
  })";
constexpr int64_t kByColumns[] = {0, 1};

Computation Read(const std::string& source, const char* name = "test.mlir") {
  const TenonReadOptions options = {sizeof options, name};
  return Create(tenon_computation_destroy, tenon_computation_read, source.data(), source.size(),
                &options);
}

Layout LayoutOf(const TenonSignature* signature, int32_t preset,
                const std::vector<TenonPortLayout>& chosen = {}) {
  return Create(tenon_layout_destroy, tenon_layout_create, signature, preset, chosen.data(),
                chosen.size());
}

std::string Save(const Executable& executable, const Computation& computation) {
  std::string bytes;
  const auto append = [](void* context, const void* piece, size_t size) -> TenonError* {
    static_cast<std::string*>(context)->append(static_cast<const char*>(piece), size);
    return nullptr;
  };
  Check(tenon_executable_save(executable.get(), computation.get(), append, &bytes));
  return bytes;
}

int32_t OriginOf(const Executable& executable) {
  return tenon_executable_info(executable.get())->origin;
}

class Storage : public ClientFixture {
 protected:
  // Each client starts with nothing in memory, as a new process does.
  void Restart(std::vector<TenonOption> options = {}) {
    options.insert(options.begin(), {{"plugin", "cpu"},
                                     {"cpu_devices", "2"},
                                     {"threads", "1"},
                                     {"cache", folder_.path().c_str()},
                                     {"cache_min_ms", "0"}});
    client_ = Open(options);
  }

  Executable Compile(const Computation& computation, TenonCompileOptions options = {},
                     int device = 0) {
    options.struct_size = sizeof options;
    return Create(tenon_executable_destroy, tenon_compile, client_.get(), device, computation.get(),
                  &options);
  }

  Executable Load(const std::string& bytes, TenonLoadOptions options = {}) {
    options.struct_size = sizeof options;
    return Create(tenon_executable_destroy, tenon_executable_load, client_.get(), 0, bytes.data(),
                  bytes.size(), &options);
  }

  std::vector<Floats> Run(const Executable& executable, const std::vector<Floats>& arguments) {
    std::vector<replicas::Replica> all;
    for (const Floats& each : arguments) all.push_back({executable, int(all.size()), each});
    std::vector<Floats> results;
    for (const Buffer& result : replicas::Launch(client_, all)) results.push_back(Download(result));
    return results;
  }

  TenonCacheStats CacheStats() {
    TenonCacheStats stats = {sizeof stats};
    Check(tenon_cache_stats(client_.get(), &stats));
    return stats;
  }

  ScratchFolder folder_;
  Computation scale_ = Read(kScaleRows);
  const TenonSignature* signature_ = tenon_computation_signature(scale_.get());
};

TEST_F(Storage, LayoutsPrintCompareAndHash) {
  const Layout plain = LayoutOf(signature_, TENON_LAYOUT_AS_GIVEN);
  const Layout columns = LayoutOf(signature_, TENON_LAYOUT_COLUMN_MAJOR);
  const Layout chosen =
      LayoutOf(signature_, TENON_LAYOUT_ROW_MAJOR, {{0, 0, 2, kByColumns}, {1, 0, 2, kByColumns}});
  EXPECT_STREQ(tenon_layout_text(plain.get()), "({1,0}, {0}) -> ({1,0})");
  EXPECT_STREQ(tenon_layout_text(columns.get()), "({0,1}, {0}) -> ({0,1})");
  EXPECT_TRUE(tenon_layout_equal(columns.get(), chosen.get()));
  EXPECT_FALSE(tenon_layout_equal(columns.get(), plain.get()));
  EXPECT_EQ(tenon_layout_hash(columns.get()), tenon_layout_hash(chosen.get()));
  EXPECT_NE(tenon_layout_hash(columns.get()), tenon_layout_hash(plain.get()));

  const int64_t twice[] = {1, 1};
  EXPECT_INVALID(LayoutOf(signature_, 0, {{0, 0, 2, twice}}), "parameter 0: layout [1, 1]");
  EXPECT_INVALID(LayoutOf(signature_, 0, {{0, 1, 2, kByColumns}}), "of 1 axes, got 2");
  EXPECT_INVALID(LayoutOf(signature_, 0, {{1, 1, 2, kByColumns}}), "no result 1");
  EXPECT_INVALID(LayoutOf(signature_, 3), "not a TenonLayoutPreset");
  EXPECT_INVALID(Compile(Read(Program("%y = stablehlo.abs %x : !x")), {.layout = plain.get()}),
                 "the layout has 2 parameters, but the program has 1");
}

TEST_F(Storage, AColumnMajorCallerNeedsNoCopy) {
  const Layout columns = LayoutOf(signature_, TENON_LAYOUT_COLUMN_MAJOR);
  const Executable executable = Load(Save(Compile(scale_, {.layout = columns.get()}), scale_));
  const TenonSignature* signature = tenon_executable_signature(executable.get());
  EXPECT_TRUE(tenon_layout_equal(LayoutOf(signature, TENON_LAYOUT_AS_GIVEN).get(), columns.get()));
  EXPECT_EQ(tenon_executable_info(executable.get())->kernel_count, 1);
  EXPECT_EQ(tenon_executable_info(executable.get())->temporary_bytes, 0);

  const float x[] = {1, 4, 2, 5, 3, 6};
  const Buffer matrix = Create(tenon_buffer_destroy, tenon_buffer_import, client_.get(), 0,
                               &signature->parameters[0]->shape, x, nullptr, nullptr);
  const Buffer scales = Upload({1, 10});
  TenonBuffer* const arguments[] = {matrix.get(), scales.get()};
  TenonBuffer* result = nullptr;
  Check(tenon_execute(executable.get(), arguments, 2, nullptr, &result, 1, nullptr));
  const auto y = std::static_pointer_cast<const float>(Borrow({result, tenon_buffer_destroy}));
  EXPECT_THAT(Floats(y.get(), y.get() + 6), ElementsAre(1, 40, 2, 50, 3, 60));
}

TEST_F(Storage, TheDiskHitsOnlyWhileAllOfTheKeyIsTheSame) {
  Restart();
  EXPECT_EQ(OriginOf(Compile(scale_)), TENON_ORIGIN_COMPILED);
  EXPECT_EQ(OriginOf(Compile(scale_)), TENON_ORIGIN_MEMORY);
  EXPECT_EQ(OriginOf(Compile(scale_, {}, 1)), TENON_ORIGIN_DISK);
  Restart();
  EXPECT_EQ(OriginOf(Compile(Read(std::string("\n\n") + kScaleRows, "b"))), TENON_ORIGIN_DISK);

  const Layout columns = LayoutOf(signature_, TENON_LAYOUT_COLUMN_MAJOR);
  const TenonCompileOptions changes[] = {
      {.fast_math = 1},     {.allow_tf32 = 1},      {.disabled_passes = "fuse-rows"},
      {.replica_count = 2}, {.partition_count = 2}, {.layout = columns.get()}};
  for (const int32_t origin : {TENON_ORIGIN_COMPILED, TENON_ORIGIN_DISK}) {
    Restart();
    for (const TenonCompileOptions& options : changes) {
      EXPECT_EQ(OriginOf(Compile(scale_, options)), origin) << &options - changes;
    }
    EXPECT_EQ(OriginOf(Compile(Read(Program("%y = stablehlo.abs %x : !x")))), origin);
    for (const TenonOption option : {TenonOption{"threads", "2"}, {"plugin", "sample"}}) {
      Restart({option});
      EXPECT_EQ(OriginOf(Compile(scale_)), origin) << option.name;
    }
  }
  EXPECT_EQ(CacheStats().entry_count, 10);
  Check(tenon_cache_clear(client_.get()));
  EXPECT_EQ(CacheStats().entry_count, 0);
}

TEST_F(Storage, QuickCompilationsStayOffTheDisk) {
  Restart({{"cache_min_ms", "1000000000"}});
  Compile(scale_);
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
  Restart({{"cache", "off"}});
  EXPECT_EQ(CacheStats().folder, nullptr);
}

TEST_F(Storage, ADamagedEntryCostsOneCompilation) {
  const Computation negate = Read(Program("%y = stablehlo.negate %x : !x", 2));
  Restart();
  Compile(negate);
  std::string name;
  for (const auto& file : std::filesystem::directory_iterator(folder_.path() + "/compiled")) {
    if (file.path().extension() == ".entry") name = "compiled" / file.path().filename();
  }
  const std::string whole = ContentOf(folder_.path() + "/" + name);
  const size_t half = whole.size() / 2;
  for (const std::string& damaged :
       {std::string(), whole.substr(0, half), std::string(whole).replace(half, 4, "oops")}) {
    folder_.Write(name, damaged);
    for (const int32_t origin : {TENON_ORIGIN_COMPILED, TENON_ORIGIN_DISK}) {
      Restart();
      const Executable executable = Compile(negate);
      EXPECT_EQ(OriginOf(executable), origin);
      EXPECT_THAT(Run(executable, {{1, 2}}), ElementsAre(Floats{-1, -2}));
    }
  }
  Restart({{"cache", (folder_.Write("file", "") + "/cache").c_str()}});
  EXPECT_THAT(Run(Compile(negate), {{1, 2}}), ElementsAre(Floats{-1, -2}));
}

TEST_F(Storage, AnErrorInCachedCodeCitesTheProgramAtHand) {
  const auto fail = [](void*, const TenonCustomCall*) {
    return tenon_error_create(TENON_ABORTED, "no");
  };
  Check(tenon_custom_call_register("cpu", "always_fails", fail, nullptr));
  const std::string text = Program("%y = stablehlo.custom_call @always_fails(%x) : (!x) -> !y", 1);
  Restart();
  const std::string saved = Save(Compile(Read(text, "first.mlir")), Read(text, "first.mlir"));
  Restart();
  const Executable cached = Compile(Read("\n" + text, "second.mlir"));
  EXPECT_EQ(OriginOf(cached), TENON_ORIGIN_DISK);
  EXPECT_FAILS(Run(cached, {{1}}), TENON_ABORTED, "at second.mlir:6:");
  Restart();
  EXPECT_FAILS(Run(Load(saved), {{1}}), TENON_ABORTED, "at first.mlir:5:");
}

TEST_F(Storage, CollectivesAreCachedAndSaved) {
  const Computation sum = Read(Program(replicas::Collective("all_reduce", "add"), 2));
  Restart();
  const std::string saved = Save(Compile(sum, {.replica_count = 2}), sum);
  for (const int32_t origin : {TENON_ORIGIN_DISK, TENON_ORIGIN_SAVED}) {
    Restart();
    const Executable executable =
        origin == TENON_ORIGIN_DISK ? Compile(sum, {.replica_count = 2}) : Load(saved);
    EXPECT_EQ(OriginOf(executable), origin);
    EXPECT_THAT(Run(executable, {{1, 2}, {10, 20}}), ElementsAre(Floats{11, 22}, Floats{11, 22}));
  }
}

TEST_F(Storage, SavedCodeIsUsedWhereItFitsAndElseTheProgram) {
  const Computation shift = Read(Program(R"(%c = stablehlo.constant dense<[3.0, 4.0]> : !x
                                            %y = stablehlo.add %x, %c : !x)",
                                         2));
  Restart();
  const Executable original = Compile(shift);
  const std::string saved = Save(original, shift);
  const auto expect = [&](TenonOption option, TenonLoadOptions options, int32_t origin) {
    Restart({{"cache", "off"}, option});
    const Executable loaded = Load(saved, options);
    EXPECT_EQ(OriginOf(loaded), origin) << option.name;
    EXPECT_THAT(Run(loaded, {{1, 2}}), ElementsAre(Floats{4, 6}));
  };
  expect({"plugin", "cpu"}, {}, TENON_ORIGIN_SAVED);
  expect({"plugin", "cpu"}, {.ignore_code = 1}, TENON_ORIGIN_COMPILED);
  expect({"plugin", "sample"}, {}, TENON_ORIGIN_COMPILED);
  expect({"threads", "2"}, {}, TENON_ORIGIN_COMPILED);

  EXPECT_INVALID(Save(original, scale_), "not compiled from this computation");
  EXPECT_INVALID(Save(original, Read(Program("%y = stablehlo.abs %x : !x", 2))), "not compiled");
  EXPECT_INVALID(Load(kScaleRows), "not a saved executable");
  EXPECT_FAILS(Load(saved.substr(0, 99), {.source_name = "f"}), TENON_DATA_LOSS, "f: it is cut");
  const auto refuse = [](void*, const void*, size_t) {
    return tenon_error_create(TENON_ABORTED, "disk full");
  };
  EXPECT_FAILS(Check(tenon_executable_save(original.get(), shift.get(), refuse, nullptr)),
               TENON_ABORTED, "disk full");
}

}  // namespace
}  // namespace tenon

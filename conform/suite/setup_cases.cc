// The rules about the table, backends, descriptions, code and errors.
#include <dlfcn.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "conform/isolation.h"
#include "conform/suite/suite.h"
#include "core/runtime/sized_struct.h"

namespace tenon::test {
namespace {

using enum ElementType;

constexpr int kMostDevices = 8;

void RequireIncrement(Device& device, TenonProgram* program, int step = 1) {
  const TenonBinding result = device.Upload(Ints(8));
  device.Wait(device.Issue(program, {{TENON_COMMAND_DISPATCH, {0, 1}, 8}},
                           {device.Upload(Counting(8)), result}));
  RequireEqual(device.Download<Ints>(result), Counting(8, step), "a kernel's result");
}

TenonProgram* LoadIncrement(Device& device, int step = 1) {
  return device.Load(device.Compile({Increment(device, step)}).code);
}

void RequireUsable(Device& device) { RequireIncrement(device, LoadIncrement(device)); }

void CheckTable(const std::string& path, const TenonPlugin& table) {
  Require(table.name != nullptr && *table.name != '\0', "it has no name");
  Require(table.version != nullptr, "it has no version");
  const auto entry = reinterpret_cast<decltype(&tenon_plugin_entry)>(
      dlsym(dlopen(path.c_str(), RTLD_NOW), "tenon_plugin_entry"));
  Require(entry(TENON_PLUGIN_ABI_MAJOR + 100, 0) != nullptr, "another major version gets no table");
  const TenonPlugin* for_later = entry(TENON_PLUGIN_ABI_MAJOR, TENON_PLUGIN_ABI_MINOR + 100);
  Require(for_later != nullptr && for_later->abi_major == TENON_PLUGIN_ABI_MAJOR,
          "a later minor version is refused");
}

bool IsPowerOfTwo(int64_t value, int64_t least, int64_t most) {
  return value >= least && value <= most && std::has_single_bit(static_cast<uint64_t>(value));
}

void CheckDescription(const TenonDeviceDescription& d) {
  const auto is_text = [](std::span<const char> text) {
    return text[0] != '\0' && std::ranges::count(text, '\0') > 0;
  };
  // A plugin may assign the whole struct, in the size that it knows.
  Require(d.struct_size >= TENON_SIZE_THROUGH(TenonDeviceDescription, deviations),
          "struct_size was changed");
  Require(is_text(d.name) && is_text(d.target) && is_text(d.fingerprint),
          "name, target and fingerprint must each be text that is not empty and ends in a zero");
  for (const ElementType type : {kBool, kI8, kI16, kI32, kI64, kU8, kU16, kU32, kU64, kF32}) {
    Require((d.element_types >> int(type) & 1) != 0, "element_types lacks ", TypeName(type));
  }
  Require(d.memory_bytes > 0, "memory_bytes is 0");
  for (const double rate : {d.flops_per_second, d.bytes_per_second}) {
    Require(rate > 0 && std::isfinite(rate), "a rate is ", rate);
  }
  Require(d.parallel_units > 0, "parallel_units is ", d.parallel_units);
  Require(d.vector_bytes == 0 || IsPowerOfTwo(d.vector_bytes, 8, TENON_MAX_LANES),
          "vector_bytes is ", d.vector_bytes);
  Require(d.cache_bytes >= 0 && d.max_loop_trips >= 0, "cache_bytes or max_loop_trips is negative");
  if (d.subgroup_size == 0) {
    Require(d.max_group_size == 0 && d.shared_bytes == 0,
            "max_group_size and shared_bytes need a subgroup_size");
    Require(d.vector_bytes == 0 || d.vector_registers > 0, "vector_bytes needs vector_registers");
    return;
  }
  Require(IsPowerOfTwo(d.subgroup_size, 4, 128), "subgroup_size is ", d.subgroup_size);
  Require(IsPowerOfTwo(d.max_group_size, 128, INT32_MAX), "max_group_size is ", d.max_group_size);
  Require(d.shared_bytes >= 32768, "shared_bytes is ", d.shared_bytes);
}

void AddBackendCases(Suite& suite) {
  const std::string path = suite.plugin;
  suite.AddRule(Rule::kTable, "entry", [=](Device& device) { CheckTable(path, device.plugin()); });
  suite.AddRule(Rule::kBackends, "outlive_each_other", [=](Device& device) {
    TenonProgram* program = LoadIncrement(device);
    for (int i = 0; i < 2; ++i) {
      Device other(path);
      RequireUsable(other);
    }
    RequireIncrement(device, program);
  });
  const auto reopen = [=] {
    for (int i = 0; i < 2; ++i) {
      Device device(path);
      RequireUsable(device);
    }
    return Outcome{Verdict::kPassed};
  };
  suite.cases.push_back({"rule/backends/reopen", Rule::kBackends, reopen});
  suite.AddRule(Rule::kBackends, "each_device_works", [=](Device& device) {
    const int count = std::min(device.plugin().device_count(device.backend()), kMostDevices);
    for (int index = 0; index < count; ++index) {
      Device each(path, {}, index);
      RequireUsable(each);
    }
  });
}

void AddDescriptionCases(Suite& suite) {
  suite.AddRule(Rule::kDescription, "valid", [](Device& device) {
    for (int index = 0; index < device.plugin().device_count(device.backend()); ++index) {
      TenonDeviceDescription description = {sizeof description};
      ThrowIf(device.plugin().describe_device(device.backend(), index, &description));
      CheckDescription(description);
    }
  });
  suite.AddRule(Rule::kDescription, "stable", [earlier = suite.description](Device& device) {
    const auto bytes = [](const TenonDeviceDescription& d) {
      return std::as_bytes(std::span(&d, 1));
    };
    Require(std::ranges::equal(bytes(earlier), bytes(device.description())),
            "it differs from one process to the next");
  });
  suite.AddRule(Rule::kDescription, "of_a_target", [](Device& device) {
    if (device.plugin().describe_target == nullptr) throw Skip("there is no describe_target");
    TenonDeviceDescription description = {sizeof description};
    ThrowIf(device.plugin().describe_target(device.backend(), device.description().target,
                                            &description));
    CheckDescription(description);
  });
}

void AddCodeCases(Suite& suite) {
  const auto load_elsewhere = [path = suite.plugin] {
    const ProcessOutput code = RunIsolated(1, [&](int64_t) {
      Device device(path);
      return device.Compile({Increment(device)}).code;
    })[0];
    Require(code.ok(), "compiling ", std::string(code.status().message()));
    Device device(path);
    RequireIncrement(device, device.Load(*code));
    return Outcome{Verdict::kPassed};
  };
  suite.cases.push_back(
      {"rule/code/works_in_another_process", Rule::kCode, load_elsewhere, /*forks=*/true});
  suite.AddRule(Rule::kCode, "works_with_listings", [](Device& device) {
    RequireIncrement(
        device, device.Load(device.Compile({Increment(device)}, device.description().target).code));
  });
  suite.AddRule(Rule::kCode, "may_be_empty", [](Device& device) {
    const std::vector functions = {device.Kernel(0, [](Code&) {})};
    device.Execute(device.Compile(functions).code, {TENON_COMMAND_DISPATCH, 0, 1}, {});
    device.Load(device.Compile({}).code);
  });
  suite.AddRule(Rule::kPrograms, "outlive_each_other", [](Device& device) {
    TenonProgram* first = LoadIncrement(device, 1);
    TenonProgram* second = LoadIncrement(device, 2);
    TenonProgram* twin = LoadIncrement(device, 2);
    RequireIncrement(device, first, 1);
    device.Unload(second);
    RequireIncrement(device, LoadIncrement(device, 3), 3);
    RequireIncrement(device, twin, 2);
    RequireIncrement(device, first, 1);
  });
}

void AddErrorCases(Suite& suite) {
  suite.AddRule(Rule::kErrors, "too_much_memory", [](Device& device) {
    for (const uint64_t size : {uint64_t{1} << 60, UINT64_MAX}) {
      TenonMemory* memory = nullptr;
      TenonError* error = device.plugin().allocate(device.backend(), 0, size, &memory);
      Require(error != nullptr, "allocating ", size, " bytes gave no error");
      const TenonCode code = CodeOf(error);
      Require(code == TENON_RESOURCE_EXHAUSTED, "the code is ", code,
              ", not TENON_RESOURCE_EXHAUSTED, for: ", MessageOf(error));
    }
    RequireUsable(device);
  });
  suite.AddRule(Rule::kErrors, "unknown_target", [](Device& device) {
    if (device.plugin().describe_target == nullptr) throw Skip("there is no describe_target");
    TenonDeviceDescription description = {sizeof description};
    TenonError* error =
        device.plugin().describe_target(device.backend(), "no such target", &description);
    Require(!MessageOf(error).empty(), "an unknown target gave no error");
    RequireUsable(device);
  });
}

}  // namespace

void AddSetupCases(Suite& suite) {
  AddBackendCases(suite);
  AddDescriptionCases(suite);
  AddCodeCases(suite);
  AddErrorCases(suite);
}

}  // namespace tenon::test

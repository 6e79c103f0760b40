#include "conform/suite/suite.h"

#include <numeric>
#include <set>

namespace tenon::test {

using enum ElementType;

void Suite::Add(const std::string& name, Rule rule, const std::function<void(Device&)>& body) {
  const auto run = [plugin = plugin, body] {
    // After a failure, work may be in flight, so the backend is left to the end of the process.
    auto* device = new Device(plugin);
    device->GuardBuffers();
    body(*device);
    delete device;
    return Outcome{Verdict::kPassed};
  };
  cases.push_back({name, rule, run});
}

void Suite::AddRule(Rule rule, const std::string& name, const std::function<void(Device&)>& body) {
  Add(absl::StrCat("rule/", NameOf(rule), "/", name), rule, body);
}

void Suite::AddOpcode(const std::string& name, ElementType type,
                      const std::function<void(Device&, int)>& body) {
  std::set<int> counts = {1};
  if (description.vector_bytes > 0) {
    // A register's worth, and a count that changes from case to case.
    counts.insert(std::clamp(description.vector_bytes / ByteSize(type), 2, TENON_MAX_LANES));
    // A GPU's compiler repeats each instruction for each lane, which for long vectors is slow.
    const int most = description.subgroup_size > 0 ? 8 : TENON_MAX_LANES;
    counts.insert(2 + static_cast<int>(cases.size() % (most - 1)));
    for (int lanes = 2; is_thorough && lanes <= TENON_MAX_LANES; ++lanes) counts.insert(lanes);
  }
  Add(absl::StrCat("opcode/", name, "/", TypeName(type)), Rule::kOpcodes, [=](Device& device) {
    for (const int lanes : counts) {
      try {
        body(device, lanes);
      } catch (const Violation&) {
        throw;
      } catch (const std::runtime_error& error) {
        Require(false, "with ", lanes, lanes == 1 ? " lane, " : " lanes, ", error.what());
      }
    }
  });
}

std::vector<ElementType> Suite::NumberTypes() const {
  std::vector types = {kI8, kI16, kI32, kI64, kU8, kU16, kU32, kU64, kF32, kF64};
  std::erase_if(types, [&](ElementType type) { return !Has(type); });
  return types;
}

Ints Counting(size_t count, int32_t first) {
  Ints values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Function Increment(const Device& device, int step) {
  return device.Kernel(2, [&](Code& code) {
    code.Store(code.Binding(1), code.Task(), code.Load(kI32, code.Binding(0), code.Task()) + step);
  });
}

}  // namespace tenon::test

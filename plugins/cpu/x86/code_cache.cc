#include "cpu/x86/code_cache.h"

#include <algorithm>
#include <span>
#include <type_traits>
#include <utility>

#include "cpu/effort.h"

namespace tenon::plugin::cpu::x86 {
namespace {

constexpr size_t kBytesOfEmptyEntry = 256;

template <typename T>
void Append(std::span<const T> items, std::string& key) {
  static_assert(std::has_unique_object_representations_v<T>);
  if (!items.empty()) key.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
}

// A function does not state the length of its list of operands.
size_t CountOperands(std::span<const TenonInstruction> instructions) {
  int64_t count = 0;
  for (const TenonInstruction& each : instructions) {
    if (each.operand_count > 0) count = std::max(count, each.first_operand + each.operand_count);
    if (each.opcode == TENON_OP_SHUFFLE) count = std::max(count, each.immediate + each.lanes);
  }
  return count;
}

std::string KeyOf(const TenonFunction& function, const Features& features) {
  const std::span instructions(function.instructions, function.instruction_count);
  const auto& [has_avx512, has_vnni, has_bf16] = features;
  const int64_t facts[] = {has_avx512,
                           has_vnni,
                           has_bf16,
                           function.is_subroutine,
                           function.binding_count,
                           function.argument_count,
                           EffortFor(function),
                           std::ssize(instructions)};
  std::string key;
  Append<int64_t>(facts, key);
  Append(instructions, key);
  Append(std::span(function.operands, CountOperands(instructions)), key);
  return key;
}

}  // namespace

// Nobody waits for the lock. A thread that held it at a fork would never let go in the child.
CodeCache::Entry CodeCache::FindOrMake(const TenonFunction& function, const Features& features,
                                       const std::function<Outcome()>& make) {
  std::string key = KeyOf(function, features);
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
    if (Entry known = Find(key)) return known;
  }
  Entry made = std::make_shared<const Outcome>(make());
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) Keep(std::move(key), made);
  return made;
}

CodeCache::Entry CodeCache::Find(const std::string& key) {
  if (const auto found = recent_.find(key); found != recent_.end()) return found->second;
  auto node = earlier_.extract(key);
  if (!node) return nullptr;
  Keep(std::move(node.key()), node.mapped());
  return node.mapped();
}

void CodeCache::Keep(std::string key, Entry entry) {
  const size_t bytes = kBytesOfEmptyEntry + key.capacity() + entry->encoded.bytes.capacity();
  if (bytes > max_bytes_ / 2) return;
  if (recent_bytes_ + bytes > max_bytes_ / 2) {
    earlier_ = std::exchange(recent_, {});
    recent_bytes_ = 0;
  }
  recent_bytes_ += bytes;
  recent_.emplace(std::move(key), std::move(entry));
}

}  // namespace tenon::plugin::cpu::x86

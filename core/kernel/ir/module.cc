#include "core/kernel/ir/module.h"

#include <type_traits>
#include <utility>

#include "core/ir/shape.h"

namespace tenon {
namespace {

template <AnyVector List>
void AppendBytes(const List& items, std::string& bytes) {
  using T = typename List::value_type;
  static_assert(std::has_unique_object_representations_v<T>);
  bytes += std::to_string(items.size()) + ':';
  bytes.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T));
}

}  // namespace

int Module::Add(Function function) {
  std::string content;
  AppendBytes(Dims{function.is_subroutine, function.binding_count, function.group_size,
                   function.shared_bytes, function.effort},
              content);
  AppendBytes(function.instructions, content);
  AppendBytes(function.operands, content);
  const auto [entry, is_new] =
      by_content_.try_emplace(std::move(content), static_cast<int>(functions_.size()));
  if (is_new) {
    function.name += '_' + std::to_string(entry->second);
    functions_.push_back(std::move(function));
  }
  return entry->second;
}

int Module::Subroutine(const std::string& name, const std::function<Function()>& build) {
  const auto [entry, is_new] = subroutines_.try_emplace(name);
  if (is_new) {
    Function function = build();
    function.name = name;
    function.is_subroutine = true;
    entry->second = Add(std::move(function));
  }
  return entry->second;
}

}  // namespace tenon

#include "llvm_common/chunks.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace tenon::plugin {
namespace {

// Compile time, in units of one instruction's. A chunk must be worth setting LLVM up for.
constexpr size_t kCostOfFunction = 30;
constexpr size_t kLeastCostOfChunk = 80;
// LLVM slows down once a module outgrows the cache.
constexpr size_t kMostCostOfChunk = 3000;
constexpr size_t kChunksPerThread = 2;

}  // namespace

Chunk AllFunctionsOf(const TenonModule& module) {
  Chunk all(module.function_count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::vector<Chunk> SplitIntoChunks(const TenonModule& module, Chunk positions,
                                   size_t thread_count) {
  const auto cost = [&](size_t i) {
    return kCostOfFunction + module.functions[i]->instruction_count;
  };
  std::ranges::stable_sort(positions, std::greater(), cost);
  size_t total = 0;
  for (const size_t i : positions) total += cost(i);

  const size_t wanted = std::max(thread_count * kChunksPerThread, total / kMostCostOfChunk);
  std::vector<Chunk> chunks(std::min({positions.size(), wanted, total / kLeastCostOfChunk + 1}));
  std::vector<size_t> loads(chunks.size());
  for (const size_t i : positions) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += cost(i);
    chunks[lightest - loads.begin()].push_back(i);
  }
  return chunks;
}

}  // namespace tenon::plugin

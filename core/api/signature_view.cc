#include "core/api/signature_view.h"

#include <algorithm>
#include <set>

#include "core/api/boundary.h"
#include "core/ir/sharding.h"

namespace tenon {
namespace {

// Orders the partitions of each tile by the term that they hold, and counts the terms.
int64_t GroupByTerm(const Literal& sharding, Tiling& tiling) {
  std::vector<Dims> terms(tiling.partitions.size());
  for (const ShardingRow& row : FromShardingTable(sharding).value_or(ShardingRows())) {
    if (row.role < ShardingRow::Role::kPartialSum || row.positions.size() != terms.size()) continue;
    for (size_t i = 0; i < terms.size(); ++i) terms[i].push_back(row.positions[i]);
  }
  for (auto tile = tiling.partitions.begin(); tile != tiling.partitions.end();
       tile += tiling.copies()) {
    std::stable_sort(tile, tile + tiling.copies(),
                     [&](int64_t a, int64_t b) { return terms[a] < terms[b]; });
  }
  return std::ssize(std::set(terms.begin(), terms.end()));
}

}  // namespace

SignatureView::SignatureView(const Program& program, const Signature* source)
    : name_(program.name), signature_(program.signature) {
  for (const auto list : {&Signature::parameters, &Signature::results}) {
    for (size_t i = 0; i < (signature_.*list).size(); ++i) {
      Port& port = (signature_.*list)[i];
      port.shape = WithCanonicalLayout(std::move(port.shape));
      TenonPort& view = ports_.emplace_back(
          TenonPort{sizeof(TenonPort), ViewOf(port.shape), port.name.c_str(), port.path.data(),
                    port.path.size(), port.donated, port.aliased_result, nullptr, nullptr, 1,
                    port.memory_kind.c_str()});
      if (!port.tiling || source == nullptr) continue;
      if (const auto& sharding = (source->*list)[i].sharding)
        view.term_count = GroupByTerm(*sharding, *port.tiling);
      view.tile_counts = port.tiling->tile_counts.data();
      view.tile_partitions = port.tiling->partitions.data();
    }
  }
  for (const TenonPort& port : ports_) port_pointers_.push_back(&port);
  view_ = {.struct_size = sizeof view_,
           .name = name_.c_str(),
           .parameters = port_pointers_.data(),
           .parameter_count = parameters().size(),
           .results = port_pointers_.data() + parameters().size(),
           .result_count = results().size()};
}

}  // namespace tenon

// Finds the large inner arrays of ops such as attention.
//
// A shallow product makes *scores*, and so does every elementwise op on them. A *sink* is a product
// or reduction that takes scores to something smaller. All that scores link is one *family*.
#pragma once

#include <vector>

#include "core/ir/graph.h"
#include "core/target/target.h"

namespace tenon {

struct PlaceInFamily {
  // A statistic comes from a reduction of scores, as the maximum of a row does.
  enum class Role : uint8_t { kOther, kScores, kSink, kStatistic };

  Role role = Role::kOther;
  int family = -1;  // The id of another of its ops, or of itself if it stands for them all.
  int level = 0;    // How many chains must run one after another before it can.
};

// Whether the op is a product that could begin a family.
bool MakesScores(const Op& op, const Target& target);

// Whether a few cheap ops make the value of broadcasts and iotas, as they do a mask.
bool IsGenerated(Value value, int depth = 0);

// By op id, for the families whose scores go nowhere but into sinks, one of them a product. It
// leaves statistics and levels to the caller.
std::vector<PlaceInFamily> FindFamilies(const Graph& graph, const Target& target);

}  // namespace tenon

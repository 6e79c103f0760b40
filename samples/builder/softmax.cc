// Builds softmax(x · w) without text, runs it twice, and prints the profile of each run.
#include <chrono>
#include <cstdio>
#include <limits>

#include "cpp_api/tenon_builder.h"

namespace {

using tenon::Builder;
using tenon::Value;

// Reduces each row, and spreads the result over the row again.
Value AcrossRows(const Value& x, TenonReducer reducer, float initial) {
  const Value reduced =
      Reduce(x, x.builder().Scalar(initial), Builder::Reducer(reducer, TENON_TYPE_F32), {1});
  return Broadcast(reduced, x.shape().dims, {0});
}

tenon::Computation BuildLayer(const tenon::Shape& input) {
  const Builder builder("layer");
  const Value x = builder.Parameter(input, "x");
  const Value w = builder.Constant<float>({TENON_TYPE_F32, {2, 3}}, {1, 0, -1, 0, 1, 1});
  const Value logits = Dot(x, w);
  const Value most = AcrossRows(logits, TENON_REDUCER_MAX, -std::numeric_limits<float>::infinity());
  const Value weights = builder.Op("exponential", {logits - most});
  return builder.Build({weights / AcrossRows(weights, TENON_REDUCER_ADD, 0)});
}

void CompileAndRun(const tenon::Client& client, const tenon::Buffer& x) {
  const tenon::Executable executable(client, BuildLayer(x.shape()));
  const auto start = std::chrono::steady_clock::now();
  const std::vector<tenon::Buffer> results = executable.Run({x});
  const std::chrono::duration<double, std::milli> run = std::chrono::steady_clock::now() - start;

  for (const float probability : results[0].ToHost<float>()) std::printf("%.3f ", probability);
  std::printf("\ncompile %.3f ms, run %.3f ms, cache hit: %s\n",
              1e3 * executable.info().compile_seconds, run.count(),
              executable.info().cache_hit != 0 ? "yes" : "no");
}

}  // namespace

int main() {
  try {
    const tenon::Client client;
    const auto x = tenon::Buffer::FromHost<float>(client, {TENON_TYPE_F32, {2, 2}}, {0, 0, 1, 2});
    CompileAndRun(client, x);
    CompileAndRun(client, x);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

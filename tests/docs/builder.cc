#include <cmath>
#include <cstdio>

#include "cpp_api/tenon_builder.h"

int main() try {
#include "c.inc"
  for (int i = 1; i <= 3; ++i) {
    if (!(std::abs(output.at(i - 1) - std::tanh(i * i)) < 1e-6)) return 1;
  }
  // A size_t, as a container gives it, is an integer attribute too.
  return tenon::Attribute("dimension", output.size()).get().integer == 3 ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}

// Keeps a test, and the processes that it starts, away from the user's cache.
#include <cstdlib>

namespace {

[[maybe_unused]] const int kOutcome = setenv("TENON_CACHE", "off", 1);

}  // namespace

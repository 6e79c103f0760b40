// Usage: fuzzer --target=NAME CORPUS [libFuzzer's options]. It adds the target's seeds to CORPUS.
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "tests/fuzz/targets/targets.h"
#include "tools/files.h"

namespace {

const tenon::fuzz::Target* chosen = nullptr;

}  // namespace

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer fixes the signature.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  for (const tenon::fuzz::Target& target : tenon::fuzz::Targets()) {
    if (*argc > 2 && (*argv)[1] == absl::StrCat("--target=", target.name)) chosen = &target;
  }
  if (chosen == nullptr) {
    for (const tenon::fuzz::Target& target : tenon::fuzz::Targets()) std::puts(target.name);
    std::exit(*argc == 1 ? 0 : 1);
  }
  const std::string corpus = (*argv)[2];
  tenon::tools::CreateFolder(corpus);
  int count = 0;
  for (const std::string& seed : chosen->seeds())
    tenon::tools::WriteFileAtomically(absl::StrCat(corpus, "/seed", count++), {seed});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->read({reinterpret_cast<const char*>(data), size});
  return 0;
}

#include "gpu_cuda/library.h"

#include <algorithm>
#include <cctype>
#include <cstdio>

namespace tenon::plugin::cuda {

std::vector<std::string> PathsOf(const TenonHost& host, const char* option,
                                 std::span<const Release> releases, int driver_version) {
  if (const char* chosen = host.option(&host, option)) {
    if (std::string_view(chosen) == "off") return {};
    return {chosen};
  }
  std::vector<std::string> paths;
  for (const Release& release : releases) {
    if (driver_version < release.least_driver) continue;
    for (const std::string& root : PackageRoots(host))
      paths.push_back(root + "/" + release.package_folder + "/lib/" + release.file);
    paths.emplace_back(release.file);
    paths.push_back(std::string("/usr/local/cuda/lib64/") + release.file);
  }
  return paths;
}

void Library::Open() {
  std::call_once(opened_, [&] {
    for (const std::string& path :
         PathsOf(host_, facts_.option, facts_.releases, driver_ ? driver_->version : INT32_MAX)) {
      try {
        name_ = facts_.name + (" " + std::to_string(BindFunctions(OpenLibrary(path))));
        name_ += askers_;
        return;
      } catch (const Failure& failure) {
        problem_ = failure.what();
      }
    }
  });
}

const std::string& Library::name() {
  Open();
  return name_;
}

void Library::Require() {
  if (!name().empty()) return;
  if (problem_.empty())
    throw Failure(TENON_UNAVAILABLE, facts_.name + std::string(" is turned off"));
  std::call_once(warned_, [&] {
    std::string variable = facts_.option;
    std::ranges::transform(variable, variable.begin(),
                           [](unsigned char c) { return std::toupper(c); });
    std::fprintf(stderr,
                 "tenon: warning: %s will be slow without %s (%s); install %s, or set TENON_%s to "
                 "the library or to \"off\"\n",
                 facts_.work, facts_.name, problem_.c_str(), facts_.package, variable.c_str());
  });
  throw Failure(TENON_UNAVAILABLE, problem_);
}

int64_t BytesOf(int64_t type) {
  switch (type) {
    case TENON_TYPE_F16:
    case TENON_TYPE_BF16:
      return 2;
    case TENON_TYPE_I32:
    case TENON_TYPE_F32:
      return 4;
    case TENON_TYPE_F64:
    case TENON_TYPE_C64:
      return 8;
    case TENON_TYPE_C128:
      return 16;
    default:
      return 1;
  }
}

ProductBytes BytesOfProduct(const TenonClaim& claim) {
  const auto count = [](const TenonClaimArray& array) {
    int64_t elements = 1;
    for (const int64_t size : array.sizes) elements *= std::max<int64_t>(size, 1);
    return elements;
  };
  const TenonConvolution& convolution = claim.convolution;
  int64_t lhs = claim.batch * claim.rows * claim.depth;
  int64_t rhs = claim.batch * claim.depth * claim.columns;
  int64_t result = claim.batch * claim.rows * claim.columns;
  if (convolution.spatial_rank > 0) lhs = count(convolution.image);
  if (claim.op == TENON_CLAIM_IMAGE_GRADIENT) std::swap(lhs, result);
  if (claim.op == TENON_CLAIM_FILTER_GRADIENT) std::swap(rhs, result);
  return {static_cast<uint64_t>(std::max(lhs, rhs) * BytesOf(claim.type)),
          static_cast<uint64_t>(result * BytesOf(claim.result_type))};
}

void DeclineUnless(bool condition, const char* reason) {
  if (!condition) throw Failure(TENON_UNIMPLEMENTED, reason);
}

}  // namespace tenon::plugin::cuda

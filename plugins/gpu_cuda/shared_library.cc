#include "gpu_cuda/shared_library.h"

#include <sstream>

namespace tenon::plugin::cuda {

std::vector<std::string> PackageRoots(const TenonHost& host) {
  const char* option = host.option(&host, "nvidia_path");
  std::istringstream list(option ? option : "");
  std::vector<std::string> roots;
  for (std::string root; std::getline(list, root, ':');) {
    if (root.starts_with('/')) roots.push_back(root);
  }
  if (Dl_info self; dladdr(reinterpret_cast<void*>(&PackageRoots), &self) != 0) {
    const std::string path = self.dli_fname;
    const size_t end = path.rfind("/tenon/lib/tenon/");
    if (end != std::string::npos) roots.push_back(path.substr(0, end) + "/nvidia");
  }
  return roots;
}

}  // namespace tenon::plugin::cuda

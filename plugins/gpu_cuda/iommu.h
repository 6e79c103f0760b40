// What Linux tells of the IOMMU that a PCI device is behind.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace tenon::plugin::cuda {

// Whether it translates the addresses of the device that has this folder in sysfs.
inline bool IommuTranslates(const std::filesystem::path& device) {
  std::string type;
  std::ifstream(device / "iommu_group" / "type") >> type;
  return type == "DMA" || type == "DMA-FQ";
}

}  // namespace tenon::plugin::cuda

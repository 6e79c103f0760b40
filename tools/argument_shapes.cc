#include "argument_shapes.h"

#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "failure.h"
#include "files.h"
#include "npy.h"

namespace tenon::tools {
namespace {

constexpr size_t kMaxPosition = 1 << 20;

std::vector<int64_t> DimsOfFile(const std::string& path) {
  const std::string file = ReadFile(path);
  try {
    return NpyDims(file);
  } catch (const std::runtime_error& error) {
    Fail(path, ": ", error.what());
  }
}

}  // namespace

ArgumentShapes::ArgumentShapes(const std::vector<std::string>& stated,
                               const std::vector<std::string>& files) {
  for (size_t i = 0; i < files.size(); ++i) {
    // A pipe can be read only once, and the run needs its elements.
    if (!std::filesystem::is_other(files[i])) shapes_[i].first = DimsOfFile(files[i]);
  }
  for (const std::string& text : stated) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(text, absl::MaxSplits('=', 1));
    size_t position = 0;
    bool is_valid = absl::SimpleAtoi(parts.first, &position) && position < kMaxPosition;
    std::vector<int64_t> dims;
    for (const absl::string_view size : absl::StrSplit(parts.second, 'x'))
      is_valid &= absl::SimpleAtoi(size, &dims.emplace_back());
    if (!is_valid) Fail("--shape takes a parameter's number and sizes, as in 0=8x3, not ", text);
    shapes_[position].first = std::move(dims);
  }
  for (auto& [position, shape] : shapes_) {
    auto& [dims, view] = shape;
    view = {TENON_TYPE_INVALID, static_cast<int32_t>(dims.size()), dims.data()};
    list_.resize(position + 1);
    list_[position] = &view;
  }
}

}  // namespace tenon::tools

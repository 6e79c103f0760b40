#include "arguments.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "failure.h"
#include "files.h"
#include "npy.h"

namespace tenon::tools {
namespace {

bool IsToken(const TenonPort* port) { return port->shape.type == TENON_TYPE_TOKEN; }

HostArray Checked(HostArray array, const TenonShape& expected) {
  if (!SameTypeAndSizes(array.shape(), expected))
    Fail("expected ", ToString(expected), ", got ", ToString(array.shape()));
  return array;
}

HostArray ReadArgument(const std::string& path, size_t index, const TenonShape& expected) {
  std::string file = ReadFile(path);
  try {
    HostArray array = ParseNpy(std::move(file), expected.type);
    return Checked(std::move(array), expected);
  } catch (const std::runtime_error& error) {
    Fail("argument ", index, " (", path, "): ", error.what());
  }
}

// Stores a new number at every multiple of `stride` bytes.
template <typename Draw>
void Fill(HostArray& array, size_t stride, Draw draw) {
  for (size_t offset = 0; offset < array.bytes.size(); offset += stride) {
    const auto number = draw();
    std::memcpy(&array.bytes[offset], &number, sizeof number);
  }
}

// Integers are small, since they are often indices or trip counts.
HostArray MakeUp(const TenonShape& shape, const Session& session, std::mt19937_64& engine) {
  const int32_t type = shape.type;
  const auto unit = [&] { return std::uniform_real_distribution(-1.0, 1.0)(engine); };
  HostArray array = HostArray::Zeros(shape);
  if (type <= TENON_TYPE_U64) {
    const bool is_narrow =
        type == TENON_TYPE_BOOL || type == TENON_TYPE_I2 || type == TENON_TYPE_U2;
    Fill(array, tenon_type_size(type),
         [&] { return static_cast<uint8_t>(engine() % (is_narrow ? 2 : 8)); });
  } else if (type == TENON_TYPE_F64 || type == TENON_TYPE_C128) {
    Fill(array, sizeof(double), unit);
  } else if (type == TENON_TYPE_F32 || type == TENON_TYPE_C64) {
    Fill(array, sizeof(float), [&] { return static_cast<float>(unit()); });
  } else {
    return session.Convert(MakeUp({TENON_TYPE_F32, shape.rank, shape.dims}, session, engine), type);
  }
  return array;
}

}  // namespace

std::vector<HostArray> GatherArguments(const Flags& flags, const Session& session, Ports parameters,
                                       const TenonSnapshotInfo* snapshot) {
  const size_t wanted = parameters.size() - std::ranges::count_if(parameters, IsToken);
  const size_t given = flags.arguments.size();
  if (given > wanted || (given < wanted && !flags.random && snapshot == nullptr)) {
    Fail(flags.program, " takes ", wanted, wanted == 1 ? " argument" : " arguments", ", got ",
         given, given < wanted ? "; --random makes up the rest" : "");
  }
  std::mt19937_64 engine(flags.seed);
  std::vector<HostArray> arrays;
  auto file = flags.arguments.begin();
  for (const TenonPort* port : parameters) {
    if (IsToken(port)) {
      arrays.push_back({TENON_TYPE_TOKEN});
    } else if (file != flags.arguments.end()) {
      arrays.push_back(ReadArgument(*file++, arrays.size(), port->shape));
    } else if (flags.random) {
      arrays.push_back(MakeUp(port->shape, session, engine));
    } else {
      arrays.push_back(Checked(HostArray::CopyOf(snapshot->arguments[arrays.size()]), port->shape));
    }
  }
  return arrays;
}

Buffers UploadArguments(const Session& session, const std::vector<HostArray>& arrays,
                        Ports parameters) {
  Buffers buffers;
  for (size_t i = 0; i < arrays.size(); ++i) {
    buffers.push_back(session.Upload(arrays[i], parameters[i]->shape.minor_to_major));
  }
  return buffers;
}

}  // namespace tenon::tools

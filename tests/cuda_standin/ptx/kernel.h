// PTX kernels in their executable form: how to load them and how to run them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/syntax.h"

namespace cuda_standin::ptx {

inline constexpr int kWarpSize = 32;

using Mask = uint32_t;  // One bit for each lane of a warp.
using Extent = std::array<uint32_t, 3>;

// A place in a warp's register file with a value for each lane. Values of up to 32 bits take 32,
// and the bits above their type's mean nothing. Predicates are 0 or 1.
struct Value {
  uint32_t offset = 0;
  bool wide = false;
};

struct Warp;
struct Instruction;
using Handler = void (*)(const Instruction&, Warp&, Mask);

// One step of a warp. A PTX instruction becomes one or several.
struct Instruction {
  Handler handler = nullptr;
  std::array<uint32_t, 6> operands{};  // Offsets in the register file, the result first.
  int64_t immediate = 0;               // An address's offset, a branch's target or a variant.
  uint32_t guard = 0;
  int line = 0;
  bool guarded = false;
  bool guard_negated = false;
  Space space = Space::kGeneric;
  uint8_t count = 1;  // Elements of a vector access.
};

struct Kernel {
  struct Parameter {
    size_t offset;
    size_t bytes;
  };
  struct Constant {
    Value place;
    uint64_t bits;
  };

  std::string name;
  std::vector<Parameter> parameters;
  size_t parameter_bytes = 0;
  size_t shared_bytes = 0;  // The static part.
  size_t dynamic_shared_start = 0;
  size_t local_bytes = 0;
  size_t register_file_bytes = 0;
  size_t shared_granule = 16;  // No access that may reach shared memory is smaller.
  uint32_t max_threads = 1024;
  std::vector<uint32_t> required_threads;  // Empty if any block will do.
  std::vector<Constant> constants;
  std::vector<Instruction> code;
  std::vector<uint32_t> long_operands;  // Those of instructions that have too many of their own.
};

// Gives a module's variable a home in global memory and returns its address.
using PlaceGlobal = std::function<uint64_t(std::string_view name, std::span<const std::byte>)>;

// Decodes every entry. Throws CUDA_ERROR_INVALID_PTX for anything that it does not know.
std::vector<Kernel> Decode(const Syntax& syntax, const PlaceGlobal& place_global);

// A range of addresses and the host memory behind it.
struct Region {
  uint64_t address = 0;
  uint64_t bytes = 0;
  std::byte* host = nullptr;

  bool Holds(uint64_t start, uint64_t size) const {
    return start - address < bytes && size <= bytes - (start - address);
  }
};

struct Launch {
  Extent grid;
  Extent block;
  size_t dynamic_shared_bytes = 0;
  std::vector<std::byte> parameters;
};

// Returns the allocation that holds a range of global memory, or throws the fault.
using FindRegion = Region (*)(uint64_t address, uint64_t bytes);

// Runs the whole grid. Throws the first fault.
void Run(const Kernel& kernel, const Launch& launch, FindRegion find_region);

}  // namespace cuda_standin::ptx

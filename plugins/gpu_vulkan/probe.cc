#include "gpu_vulkan/probe.h"

#include <bit>
#include <cstddef>
#include <limits>

#include "gpu_vulkan/spirv/render.h"

namespace tenon::plugin::vulkan {
namespace {

// Two rows of a, b and c. The kernel puts a * b + c in the place of each c.
template <typename Float>
struct Trial {
  static constexpr Float kEpsilon = std::numeric_limits<Float>::epsilon();
  static constexpr Float kLeast = std::numeric_limits<Float>::denorm_min();

  void Judge(FloatBehavior& behavior) const {
    // By its bits, as the host may be flushing subnormals too.
    constexpr Float kExpected = 7 * kLeast;
    behavior.fuses_fma &= c[0] != 0;
    behavior.keeps_subnormals &= std::bit_cast<Bytes>(c[1]) == std::bit_cast<Bytes>(kExpected);
  }

  using Bytes = std::array<std::byte, sizeof(Float)>;
  Float a[2] = {1 + kEpsilon, 3 * kLeast};
  Float b[2] = {1 - kEpsilon, 2};
  Float c[2] = {-1, kLeast};
};

struct Trials {
  Trial<double> f64;
  Trial<float> f32;
};

class KernelWriter {
 public:
  void AddTrial(TenonType type, int64_t first_element) {
    const int32_t memory = Add(TENON_OP_BINDING, TENON_TYPE_INVALID, 0, {}, 0);
    const auto index = [&](int row) {
      return Add(TENON_OP_CONSTANT, TENON_TYPE_I64, 1, {}, first_element + 2 * row);
    };
    const auto load = [&](int row) { return Add(TENON_OP_LOAD, type, 2, {memory, index(row)}, 1); };
    const int32_t sums = Add(TENON_OP_FMA, type, 2, {load(0), load(1), load(2)}, 0);
    Add(TENON_OP_STORE, type, 2, {memory, index(2), sums}, 1);
  }

  TenonFunction View() const {
    return {.struct_size = sizeof(TenonFunction),
            .name = "probe",
            .instructions = instructions_.data(),
            .instruction_count = instructions_.size(),
            .operands = operands_.data(),
            .binding_count = 1,
            .group_size = 1};
  }

 private:
  int32_t Add(TenonOpcode opcode, TenonType type, uint8_t lanes,
              std::initializer_list<int32_t> operands, int64_t immediate) {
    instructions_.push_back({.opcode = static_cast<uint16_t>(opcode),
                             .type = static_cast<uint8_t>(type),
                             .lanes = lanes,
                             .operand_count = static_cast<int16_t>(operands.size()),
                             .first_operand = std::ssize(operands_),
                             .immediate = immediate});
    operands_.insert(operands_.end(), operands);
    return std::ssize(instructions_) - 1;
  }

  std::vector<TenonInstruction> instructions_;
  std::vector<int32_t> operands_;
};

}  // namespace

FloatBehavior Probe(Gpu& gpu) {
  const SpirvTarget& target = gpu.card().target;
  KernelWriter writer;
  writer.AddTrial(TENON_TYPE_F32, offsetof(Trials, f32) / sizeof(float));
  if (target.has(kF64)) writer.AddTrial(TENON_TYPE_F64, offsetof(Trials, f64) / sizeof(double));
  SpirvTarget native = target;
  native.Set(kFusedFma, true);
  const std::unique_ptr<TenonProgram> program =
      gpu.Load({.kernels = {Render(native, writer.View())}});

  Trials trials;
  const std::unique_ptr<TenonMemory> memory = gpu.Allocate(sizeof trials);
  const TenonBinding binding = {memory.get(), 0, sizeof trials};
  const int32_t slot = 0;
  const TenonCommand command = {TENON_COMMAND_DISPATCH, 0, 1, &slot, 1};
  gpu.Write(&trials, binding);
  gpu.Execute(program.get(), {sizeof(TenonSegment), &command, 1, &binding, 1})->Wait();
  gpu.Read(binding, &trials);

  FloatBehavior behavior;
  trials.f32.Judge(behavior);
  if (target.has(kF64)) trials.f64.Judge(behavior);
  return behavior;
}

}  // namespace tenon::plugin::vulkan

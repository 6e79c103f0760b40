// Vectors become one scalar for each lane, as GPUs compute, except in loads and stores.
#include "gpu_vulkan/spirv/render.h"

#include <algorithm>
#include <cstddef>
#include <optional>

#include "common/failure.h"
#include "gpu_vulkan/spirv/memory_access.h"
#include "gpu_vulkan/spirv/step_counter.h"
#include "gpu_vulkan/spirv/value_ops.h"

namespace tenon::plugin::vulkan {
namespace {

TenonType TypeOf(const TenonInstruction& instruction) {
  return static_cast<TenonType>(instruction.type);
}

class Renderer {
 public:
  Renderer(const SpirvTarget& target, const TenonFunction& function)
      : target_(target),
        function_(function),
        arithmetic_(target),
        memory_(builder_, target, function.shared_bytes),
        values_(function.instruction_count) {}

  CompiledModule::Kernel Render() {
    DeclareModes();
    DeclareArguments();
    zero_ = Argument(offsetof(Arguments, zero));
    const bool has_idle_threads = LaunchedThreads() > function_.group_size;
    if (has_idle_threads) builder_.BeginIf(Lt(Thread(), function_.group_size));
    StepCounter steps(function_);
    for (size_t i = 0; i < function_.instruction_count; ++i) {
      const size_t words_before = builder_.body_words();
      values_[i] = Emit(function_.instructions[i]);
      steps.Add(function_.instructions[i], builder_.body_words() - words_before);
    }
    if (has_idle_threads) builder_.End();
    const bool reports = builder_.has_loops() && !target_.has(kLongLoops);
    if (reports) ReportCutLoops();
    return {function_.name,
            builder_.Finish(),
            static_cast<uint64_t>(function_.binding_count),
            static_cast<uint64_t>(function_.shared_bytes),
            reports,
            LaunchedThreads(),
            steps.total()};
  }

 private:
  // A FOR's counter, and the value that it takes on the next trip.
  struct Induction {
    Variable counter;
    Value next;
  };

  // Whole subgroups, also for a kernel of one thread.
  uint32_t LaunchedThreads() const { return std::max(function_.group_size, target_.subgroup_size); }

  // Also for widths that the kernel lacks, since some devices need the same modes for all.
  void DeclareModes() {
    builder_.AddMode(spv::ExecutionModeLocalSize, {LaunchedThreads(), 1, 1});
    const auto add = [&](Feature modes, spv::Capability capability, spv::ExecutionMode mode) {
      for (const uint32_t width : kFloatWidths) {
        if (!target_.has(OfWidth(modes, width))) continue;
        builder_.Require(capability);
        builder_.AddMode(mode, {width});
      }
    };
    add(kSubnormalModes, spv::CapabilityDenormPreserve, spv::ExecutionModeDenormPreserve);
    add(kIeeeModes, spv::CapabilityRoundingModeRTE, spv::ExecutionModeRoundingModeRTE);
    add(kIeeeModes, spv::CapabilitySignedZeroInfNanPreserve,
        spv::ExecutionModeSignedZeroInfNanPreserve);
  }

  void DeclareArguments() {
    constexpr uint32_t kCount = sizeof(Arguments) / sizeof(uint64_t);
    const Id block =
        builder_.DeclareType(spv::OpTypeStruct, Words(kCount, builder_.Type(TENON_TYPE_U64)));
    builder_.Annotate(spv::OpDecorate, {block, spv::DecorationBlock});
    for (uint32_t i = 0; i < kCount; ++i) {
      builder_.Annotate(spv::OpMemberDecorate, {block, i, spv::DecorationOffset, 8 * i});
    }
    arguments_ = builder_.Global(spv::StorageClassPushConstant, block);
  }

  Value Argument(size_t offset) {
    const Id type = builder_.Pointer(spv::StorageClassPushConstant, builder_.Type(TENON_TYPE_U64));
    const Id member = builder_.Word(offset / sizeof(uint64_t));
    return builder_.Emit(spv::OpLoad, TENON_TYPE_U64,
                         {builder_.EmitId(spv::OpAccessChain, type, {arguments_, member})});
  }

  Value Binding(int64_t number) {
    constexpr size_t kFirst = offsetof(Arguments, bindings);
    const int64_t offset = number * static_cast<int64_t>(sizeof(uint64_t));
    if (function_.binding_count <= Arguments::kMaxBindings) return Argument(kFirst + offset);
    return memory_.Load(Address{Argument(kFirst)}.Plus(offset), TENON_TYPE_U64);
  }

  Id ReadInput(spv::BuiltIn which, Id type) {
    Id& variable = inputs_[which];
    if (variable == 0) {
      variable = builder_.Global(spv::StorageClassInput, type);
      builder_.Annotate(spv::OpDecorate, {variable, spv::DecorationBuiltIn, which});
    }
    return builder_.EmitId(spv::OpLoad, type, {variable});
  }

  Value Task() {
    const Id triple = builder_.DeclareType(spv::OpTypeVector, {builder_.Type(TENON_TYPE_U32), 3});
    const Value group = builder_.Emit(spv::OpCompositeExtract, TENON_TYPE_U32,
                                      {ReadInput(spv::BuiltInWorkgroupId, triple), 0});
    return Cast(group, TENON_TYPE_I64) + Argument(offsetof(Arguments, first_task));
  }

  // Vulkan does not promise that a subgroup's local invocation indices are consecutive.
  Value Thread() {
    builder_.Require(spv::CapabilityGroupNonUniform);
    const auto read = [&](spv::BuiltIn which) {
      return Value{&builder_, ReadInput(which, builder_.Type(TENON_TYPE_U32)), TENON_TYPE_U32};
    };
    const Value first = read(spv::BuiltInSubgroupId) * target_.subgroup_size;
    return Cast(first + read(spv::BuiltInSubgroupLocalInvocationId), TENON_TYPE_I64);
  }

  // Drivers fold x * 0 and x + 0 whatever the modes say, so a float zero is hidden from them.
  Value Constant(TenonType type, uint64_t bits) {
    if (!IsFloat(type) || bits << (65 - BitWidth(type)) != 0) {
      return arithmetic_.Constant(builder_, type, bits);
    }
    return arithmetic_.FromBits(Cast(zero_, UnsignedOf(type)) | bits, type);
  }

  // Once lavapipe has spent a shader's trips, each loop ends after one. This last loop shows that.
  void ReportCutLoops() {
    const Variable left = builder_.NewVariable(LowWord(zero_) + 3);
    builder_.BeginLoop();
    builder_.BreakIf(Eq(left.Get(), 0));
    left.Set(left.Get() - 1);
    builder_.End();
    builder_.BeginIf(Ne(left.Get(), 0));
    memory_.Atomic(TENON_OP_OR, {Argument(offsetof(Arguments, report))}, TENON_TYPE_U32,
                   left.Get());
    builder_.End();
  }

  int32_t Position(const TenonInstruction& instruction, int operand) const {
    return function_.operands[instruction.first_operand + operand];
  }
  const TenonInstruction& Source(const TenonInstruction& instruction, int operand) const {
    return function_.instructions[Position(instruction, operand)];
  }
  const Values& Lanes(const TenonInstruction& instruction, int operand) const {
    return values_[Position(instruction, operand)];
  }
  Value Scalar(const TenonInstruction& instruction, int operand) const {
    return Lanes(instruction, operand)[0];
  }
  Address PlaceOf(const TenonInstruction& access) const {
    return Address{Scalar(access, 0)}.Plus(Scalar(access, 1), TypeOf(access));
  }

  template <typename Make>
  static Values ForEachLane(const TenonInstruction& instruction, const Make& make) {
    Values lanes;
    for (int lane = 0; lane < instruction.lanes; ++lane) lanes.push_back(make(lane));
    return lanes;
  }

  static bool IsVectorAccess(const TenonInstruction& access) {
    return access.opcode != TENON_OP_GATHER && access.immediate == 1 &&
           MemoryAccess::FillsWords(TypeOf(access), access.lanes, access.alignment);
  }

  Address LaneAddress(const TenonInstruction& access, const Address& first, int lane) const {
    if (access.opcode == TENON_OP_GATHER) return first.Plus(Lanes(access, 2)[lane], TypeOf(access));
    return first.Plus(lane * access.immediate * (BitWidth(TypeOf(access)) / 8));
  }

  Values Load(const TenonInstruction& load) {
    const int mask = load.opcode == TENON_OP_GATHER ? 3 : 2;
    const bool is_masked = load.operand_count > mask;
    const Address first = PlaceOf(load);
    if (!is_masked && IsVectorAccess(load)) {
      return memory_.LoadVector(first, TypeOf(load), load.lanes, load.alignment);
    }
    return ForEachLane(load, [&](int lane) {
      const Address address = LaneAddress(load, first, lane);
      return is_masked ? memory_.LoadIf(Lanes(load, mask)[lane], address, TypeOf(load))
                       : memory_.Load(address, TypeOf(load));
    });
  }

  void Store(const TenonInstruction& store) {
    const Address first = PlaceOf(store);
    const Values& values = Lanes(store, 2);
    if (IsVectorAccess(store))
      return memory_.StoreVector(first, TypeOf(store), values, store.alignment);
    for (int lane = 0; lane < store.lanes; ++lane) {
      memory_.Store(LaneAddress(store, first, lane), TypeOf(store), values[lane]);
    }
  }

  // A GPU counts faster in 32 bits.
  Value BeginFor(const TenonInstruction& loop) {
    const auto is_small = [](int64_t value) { return value >= 0 && value < 1 << 30; };
    const auto is_small_constant = [&](int operand) {
      const TenonInstruction& source = Source(loop, operand);
      return source.opcode == TENON_OP_CONSTANT && is_small(source.immediate);
    };
    const bool is_short = is_small_constant(0) && is_small_constant(1) && is_small(loop.immediate);
    const TenonType type = is_short ? TENON_TYPE_I32 : TENON_TYPE_I64;
    const Variable counter = builder_.NewVariable(Cast(Scalar(loop, 0), type));
    builder_.BeginLoop();
    const Value index = counter.Get();
    builder_.BreakIf(Ge(index, Cast(Scalar(loop, 1), type)));
    inductions_.emplace_back(Induction{counter, index + loop.immediate});
    return Cast(index, TENON_TYPE_I64);
  }

  void End() {
    if (inductions_.empty()) throw Failure(TENON_INVALID_ARGUMENT, "an end closes no block");
    if (const std::optional<Induction>& loop = inductions_.back()) loop->counter.Set(loop->next);
    inductions_.pop_back();
    builder_.End();
  }

  // Returns false if the instruction has a value.
  bool EmitEffect(const TenonInstruction& instruction) {
    switch (instruction.opcode) {
      case TENON_OP_STORE:
        Store(instruction);
        return true;
      case TENON_OP_SET:
        for (size_t lane = 0; lane < Lanes(instruction, 0).size(); ++lane) {
          Variable{Lanes(instruction, 0)[lane]}.Set(Lanes(instruction, 1)[lane]);
        }
        return true;
      case TENON_OP_LOOP:
        inductions_.emplace_back();
        builder_.BeginLoop();
        return true;
      case TENON_OP_IF:
        inductions_.emplace_back();
        builder_.BeginIf(Scalar(instruction, 0));
        return true;
      case TENON_OP_BREAK:
        builder_.BreakIf(Scalar(instruction, 0));
        return true;
      case TENON_OP_END:
        End();
        return true;
      case TENON_OP_BARRIER:
        memory_.Barrier();
        return true;
      case TENON_OP_ATOMIC:
        memory_.Atomic(static_cast<TenonOpcode>(instruction.immediate), PlaceOf(instruction),
                       TypeOf(instruction), Scalar(instruction, 2));
        return true;
      default:
        return false;
    }
  }

  Value Exchange(const TenonInstruction& exchange) {
    builder_.Require(spv::CapabilityGroupNonUniformShuffle);
    return builder_.Emit(
        spv::OpGroupNonUniformShuffle, TENON_TYPE_U32,
        {builder_.Word(spv::ScopeSubgroup), Scalar(exchange, 0).id, Scalar(exchange, 1).id});
  }

  Values Compute(const TenonInstruction& instruction) {
    const auto opcode = static_cast<TenonOpcode>(instruction.opcode);
    if (opcode < TENON_OP_ADD || opcode > TENON_OP_BITCAST) {
      throw Failure(TENON_UNIMPLEMENTED, "a GPU has no opcode " + std::to_string(opcode));
    }
    const TenonType from = TypeOf(Source(instruction, instruction.operand_count - 1));
    return ForEachLane(instruction, [&](int lane) {
      Values operands;
      for (int i = 0; i < instruction.operand_count; ++i)
        operands.push_back(Lanes(instruction, i)[lane]);
      return arithmetic_.Apply(opcode, from, TypeOf(instruction), operands);
    });
  }

  Values Emit(const TenonInstruction& instruction) {
    if (EmitEffect(instruction)) return {};
    const TenonType type = TypeOf(instruction);
    switch (instruction.opcode) {
      case TENON_OP_CONSTANT:
        return Values(instruction.lanes, Constant(type, instruction.immediate));
      case TENON_OP_TASK:
        return {Task()};
      case TENON_OP_THREAD:
        return {Thread()};
      case TENON_OP_RAMP:
        return ForEachLane(instruction, [&](int lane) { return Constant(type, lane); });
      case TENON_OP_SPLAT:
        return Values(instruction.lanes, Scalar(instruction, 0));
      case TENON_OP_SHUFFLE:
        return ForEachLane(instruction, [&](int lane) {
          const int pick = function_.operands[instruction.immediate + lane];
          const int count = Source(instruction, 0).lanes;
          return Lanes(instruction, pick / count)[pick % count];
        });
      case TENON_OP_BINDING:
        return {Binding(instruction.immediate)};
      case TENON_OP_SHARED:
        return {builder_.Constant(TENON_TYPE_U32, instruction.immediate)};
      case TENON_OP_LOAD:
      case TENON_OP_GATHER:
        return Load(instruction);
      case TENON_OP_VARIABLE:
        return ForEachLane(instruction, [&](int lane) {
          return builder_.NewVariable(Lanes(instruction, 0)[lane]).pointer;
        });
      case TENON_OP_GET:
        return ForEachLane(instruction,
                           [&](int lane) { return Variable{Lanes(instruction, 0)[lane]}.Get(); });
      case TENON_OP_FOR:
        return {BeginFor(instruction)};
      case TENON_OP_EXCHANGE:
        return {Exchange(instruction)};
      case TENON_OP_COMPARE_EXCHANGE:
        return {memory_.CompareExchange(PlaceOf(instruction), Scalar(instruction, 2),
                                        Scalar(instruction, 3))};
      default:
        return Compute(instruction);
    }
  }

  const SpirvTarget target_;
  const TenonFunction& function_;
  const Arithmetic arithmetic_;
  SpirvBuilder builder_;
  MemoryAccess memory_;
  Id arguments_ = 0;
  Value zero_;
  std::map<spv::BuiltIn, Id> inputs_;
  // By position. A memory's value is its address, and a variable's are its pointers.
  std::vector<Values> values_;
  std::vector<std::optional<Induction>> inductions_;  // For each open block.
};

}  // namespace

CompiledModule::Kernel Render(const SpirvTarget& target, const TenonFunction& function) {
  const int threads = function.group_size;
  const bool has_valid_size = threads == 1 || (threads > 0 && threads <= kMaxGroupSize &&
                                               threads % target.subgroup_size == 0);
  if (function.is_subroutine || !has_valid_size) {
    throw Failure(TENON_INVALID_ARGUMENT, "it is not scheduled for " + target.name());
  }
  return Renderer(target, function).Render();
}

}  // namespace tenon::plugin::vulkan

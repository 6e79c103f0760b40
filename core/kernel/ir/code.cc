#include "core/kernel/ir/code.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "core/kernel/ir/block_tree.h"
#include "core/kernel/ir/emulated_f64.h"
#include "core/kernel/ir/fold.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon {
namespace {

using Operands = absl::InlinedVector<Reg, 3>;

constexpr int kGpuMemoryAlignment = 16;
constexpr int kMaxSearchDepth = 24;

bool IsCommutative(TenonOpcode opcode, ElementType type) {
  switch (opcode) {
    case TENON_OP_ADD:
    case TENON_OP_MUL:
    case TENON_OP_AND:
    case TENON_OP_OR:
    case TENON_OP_XOR:
    case TENON_OP_EQ:
    case TENON_OP_NE:
    case TENON_OP_MIN:
    case TENON_OP_MAX:
      return !IsFloat(type);
    default:
      return false;
  }
}

}  // namespace

struct Code::State {
  struct LoadScope {
    int id;
    int depth;
  };

  Code& code;
  const Target target;
  BlockTree tree = {};
  absl::flat_hash_map<int32_t, int32_t> halves = {};
  int group_size = 0;
  int64_t shared_bytes = 0;
  std::vector<LoadScope> load_scopes = {};
  int load_scope_count = 0;

  Reg RegOf(int32_t id) const { return {&code, id, tree.node(id).type, tree.node(id).lanes}; }
  Reg Pure(Node node) { return RegOf(tree.Share(std::move(node))); }
  Reg InOrder(Node node) { return RegOf(tree.Append(std::move(node), tree.depth())); }

  // The operand of `reg`, if that is made by `opcode`.
  Reg OperandOf(Reg reg, TenonOpcode opcode, int position = 0) const {
    const Node& node = tree.node(reg.id);
    return node.opcode == opcode ? RegOf(node.operands[position]) : Reg{};
  }

  // The scalar that is in every lane, if there is one.
  Reg Uniform(Reg reg) {
    if (reg.lanes == 1) return reg;
    if (const auto bits = code.ConstantBits(reg)) return code.Bits(reg.type, *bits);
    return OperandOf(reg, TENON_OP_SPLAT);
  }

  // Each of these returns nothing unless it finds a simpler form. Operands have equal lanes.

  Reg OnScalars(TenonOpcode opcode, ElementType type, Operands operands) {
    const int lanes = operands[0].lanes;
    if (lanes == 1) return {};
    for (Reg& operand : operands) {
      operand = Uniform(operand);
      if (!operand) return {};
    }
    return code.Widen(Apply(opcode, type, operands), lanes);
  }

  Reg OnConstants(TenonOpcode opcode, ElementType type, const Operands& operands) {
    SmallVector<uint64_t> constants;
    for (const Reg operand : operands) {
      const auto bits = code.ConstantBits(operand);
      if (!bits) return {};
      constants.push_back(*bits);
    }
    const auto result = Fold(opcode, operands[0].type, type, constants);
    return result ? code.Bits(type, *result) : Reg{};
  }

  Reg IntegerIdentity(TenonOpcode opcode, Reg a, Reg b) {
    const auto constant = code.ConstantBits(b);
    if (!constant) return a.id == b.id ? WithItself(opcode, a) : Reg{};
    const bool is_zero = *constant == 0;
    const bool is_one = *constant == 1;
    const bool is_ones = *constant == TruncateBits(b.type, ~uint64_t{0});
    switch (opcode) {
      case TENON_OP_ADD:
        return is_zero ? a : Reassociated(opcode, a, b);
      case TENON_OP_SUB:
        return a + code.Bits(b.type, -*constant);
      case TENON_OP_MUL:
        return is_zero ? b : is_one ? a : Reassociated(opcode, a, b);
      case TENON_OP_DIV:
        return is_one ? a : Reg{};
      case TENON_OP_REM:
        return is_one ? code.Int(0, a.type) : Reg{};
      case TENON_OP_AND:
        return is_zero ? b : is_ones ? a : Reassociated(opcode, a, b);
      case TENON_OP_OR:
        return is_zero ? a : is_ones ? b : Reg{};
      case TENON_OP_XOR:
        return is_zero ? a : Reassociated(opcode, a, b);
      case TENON_OP_SHL:
        return is_zero ? a : Reg{};
      case TENON_OP_SHR:
        return is_zero ? a : ShiftedBack(a, b);
      default:
        return {};
    }
  }

  Reg WithItself(TenonOpcode opcode, Reg a) {
    switch (opcode) {
      case TENON_OP_AND:
      case TENON_OP_OR:
      case TENON_OP_MIN:
      case TENON_OP_MAX:
        return a;
      case TENON_OP_SUB:
      case TENON_OP_XOR:
        return code.Int(0, a.type);
      default:
        return {};
    }
  }

  // The number that a left shift moved without loss, as that which makes a float of a bf16 does.
  Reg ShiftedBack(Reg shifted, Reg amount) const {
    if (OperandOf(shifted, TENON_OP_SHL, 1).id != amount.id || !IsUnsigned(shifted.type)) return {};
    const Reg wide = OperandOf(shifted, TENON_OP_SHL);
    const Reg narrow = OperandOf(wide, TENON_OP_CONVERT);
    const bool fits =
        narrow && IsUnsigned(narrow.type) &&
        BitWidth(narrow.type) + code.ConstantBits(amount).value_or(0) <= BitWidth(wide.type);
    return fits ? wide : Reg{};
  }

  // (x op c1) op c2 is x op (c1 op c2).
  Reg Reassociated(TenonOpcode opcode, Reg a, Reg constant) {
    const Reg inner = OperandOf(a, opcode, 1);
    if (!inner || !code.ConstantBits(inner)) return {};
    return Apply(opcode, a.type, {OperandOf(a, opcode), Apply(opcode, a.type, {inner, constant})});
  }

  // Whether an integer is known to fit another type, from a shift that leaves it few bits.
  bool KeepsValue(Reg integer, ElementType type) const {
    const Reg amount = OperandOf(integer, TENON_OP_SHR, 1);
    const auto shift = amount ? code.ConstantBits(amount) : std::nullopt;
    return shift && IsInteger(type) && IsSigned(type) == IsSigned(integer.type) &&
           BitWidth(integer.type) - static_cast<int>(*shift) <= BitWidth(type);
  }

  Reg Identity(TenonOpcode opcode, ElementType type, const Operands& operands) {
    const Reg first = operands[0];
    switch (opcode) {
      case TENON_OP_SELECT:
        if (const auto bits = code.ConstantBits(first)) return operands[*bits ? 1 : 2];
        return operands[1].id == operands[2].id ? operands[1] : Reg{};
      case TENON_OP_CONVERT:
        if (const Reg source = OperandOf(first, opcode); source.type == type && IsInteger(type) &&
                                                         IsInteger(first.type) &&
                                                         BitWidth(first.type) >= BitWidth(type)) {
          return source;
        }
        if (const Reg source = OperandOf(first, opcode); source && KeepsValue(source, first.type)) {
          return Cast(source, type);
        }
        return first.type == type ? first : Reg{};
      case TENON_OP_BITCAST:
        if (const Reg source = OperandOf(first, opcode)) return Bitcast(source, type);
        return first.type == type ? first : Reg{};
      default:
        if (operands.size() != 2 || IsFloat(first.type)) return {};
        return IntegerIdentity(opcode, first, operands[1]);
    }
  }

  bool MayTrap(TenonOpcode opcode, Reg divisor) const {
    if ((opcode != TENON_OP_DIV && opcode != TENON_OP_REM) || IsFloat(divisor.type)) return false;
    const auto bits = code.ConstantBits(divisor);
    return !bits || *bits == 0 || SignedValue(divisor.type, *bits) == -1;
  }

  Reg Apply(TenonOpcode opcode, ElementType type, Operands operands) {
    int lanes = 1;
    for (const Reg operand : operands) lanes = std::max(lanes, operand.lanes);
    for (Reg& operand : operands) operand = code.Widen(operand, lanes);
    if (IsCommutative(opcode, operands[0].type) && code.ConstantBits(operands[0])) {
      std::swap(operands[0], operands[1]);
    }
    Reg simpler = OnScalars(opcode, type, operands);
    if (!simpler) simpler = OnConstants(opcode, type, operands);
    if (!simpler) simpler = Identity(opcode, type, operands);
    if (!simpler && !target.has_f64)
      simpler = EmulateF64(opcode, type, {operands.begin(), operands.end()});
    if (simpler) return code.Widen(simpler, lanes);

    Node node = {opcode, type, lanes};
    for (const Reg operand : operands) node.operands.push_back(operand.id);
    return RegOf(tree.Share(std::move(node), MayTrap(opcode, operands.back()) ? tree.depth() : 0));
  }

  // How many of an integer's low bits are known to be 0.
  int LowZeros(Reg integer, int depth = 0) const {
    const Node& node = tree.node(integer.id);
    const auto of = [&](int i) { return LowZeros(RegOf(node.operands[i]), depth + 1); };
    if (depth == kMaxSearchDepth || !IsInteger(integer.type)) return 0;
    switch (node.opcode) {
      case TENON_OP_CONSTANT:
        return std::countr_zero(static_cast<uint64_t>(node.immediate));
      case TENON_OP_ADD:
        return std::min(of(0), of(1));
      case TENON_OP_MUL:
        return of(0) + of(1);
      case TENON_OP_CONVERT:
        return of(0);
      default:
        return 0;
    }
  }

  // For a LOAD or STORE. Only a GPU's memories are known to be aligned.
  Node WithAlignment(Node access) const {
    if (target.is_gpu() && access.lanes > 1 && access.immediate == 1) {
      const int zeros = std::min(LowZeros(RegOf(access.operands[1])), 4);
      access.alignment = std::min(ByteSize(access.type) << zeros, kGpuMemoryAlignment);
    }
    return access;
  }

  // Adds a LOAD or GATHER.
  Reg Read(Node node, Reg mask, bool is_stable) {
    if (mask) node.operands.push_back(code.Widen(mask, node.lanes).id);
    if (!is_stable) return InOrder(std::move(node));
    const LoadScope scope = load_scopes.back();
    node.scope = scope.id;
    return RegOf(tree.Share(std::move(node), std::max(scope.depth, tree.InnermostIfDepth())));
  }

  Reg Load(ElementType type, Reg memory, Reg index, int lanes, int64_t stride, Reg mask,
           bool is_stable) {
    if (const auto bits = mask ? code.ConstantBits(mask) : std::nullopt) {
      if (*bits == 0) return code.Widen(code.Bits(type, 0), lanes);
      mask = {};
    }
    if (lanes == 1) {
      if (mask) index = Select(mask, index, code.Int(0));
      return Read({TENON_OP_LOAD, type, 1, {memory.id, index.id}, 1}, {}, is_stable);
    }
    if (const Reg uniform = mask ? Uniform(mask) : Reg{}; stride == 0 && (!mask || uniform)) {
      const Reg value = Load(type, memory, index, 1, 1, uniform, is_stable);
      return code.Widen(mask ? Select(uniform, value, code.Bits(type, 0)) : value, lanes);
    }
    return Read(WithAlignment({TENON_OP_LOAD, type, lanes, {memory.id, index.id}, stride}), mask,
                is_stable);
  }

  void Block(Node opener, const std::function<void()>& body) {
    tree.Open(std::move(opener));
    body();
    tree.Close();
  }
};

Code::Code(const Target& target) : state_(new State{*this, target}) {}
Code::~Code() = default;

const Target& Code::target() const { return state_->target; }

Reg Code::Bits(ElementType type, uint64_t bits) {
  return state_->Pure(
      {TENON_OP_CONSTANT, type, 1, {}, static_cast<int64_t>(TruncateBits(type, bits))});
}

Reg Code::Int(int64_t value, ElementType type) {
  return IsFloat(type) ? Number(type, static_cast<double>(value)) : Bits(type, value);
}

Reg Code::Number(ElementType type, double value) {
  if (IsFloat(type)) return Bits(type, EncodeFloat(type, value));
  if (type == ElementType::kBool) return Bits(type, value != 0);
  return Bits(type, value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value))
                              : static_cast<uint64_t>(value));
}

std::optional<uint64_t> Code::ConstantBits(Reg reg) const {
  const Node& node = state_->tree.node(reg.id);
  if (node.opcode != TENON_OP_CONSTANT) return std::nullopt;
  return node.immediate;
}

Reg Code::Apply(TenonOpcode opcode, ElementType type, std::initializer_list<Reg> operands) {
  return state_->Apply(opcode, type, operands);
}

Reg Code::Dot(TenonDotKind kind, Reg totals, Reg a, Reg b) {
  const int lanes = totals.lanes;
  return state_->Pure({TENON_OP_DOT,
                       totals.type,
                       lanes,
                       {totals.id, Widen(a, lanes).id, Widen(b, lanes).id},
                       kind});
}

Reg Code::Ramp(ElementType type, int lanes) {
  return lanes == 1 ? Bits(type, 0) : state_->Pure({TENON_OP_RAMP, type, lanes});
}

Reg Code::Widen(Reg value, int lanes) {
  if (value.lanes != 1 || lanes == 1) return value;
  if (const auto bits = ConstantBits(value)) {
    return state_->Pure({TENON_OP_CONSTANT, value.type, lanes, {}, static_cast<int64_t>(*bits)});
  }
  return state_->Pure({TENON_OP_SPLAT, value.type, lanes, {value.id}});
}

Reg Code::Shuffle(Reg a, Reg b, std::span<const int32_t> picks) {
  a = Widen(a, b.lanes);
  b = Widen(b, a.lanes);
  const auto lanes = static_cast<int>(picks.size());
  std::vector<int32_t> chosen(picks.begin(), picks.end());
  if (std::ranges::min(picks) >= a.lanes) a = b;
  if (std::ranges::max(picks) < a.lanes) b = a;
  if (a.id == b.id) {
    if (const Reg scalar = state_->Uniform(a)) return Widen(scalar, lanes);
    bool is_whole = lanes == a.lanes;
    for (int i = 0; i < lanes; ++i) {
      chosen[i] %= a.lanes;
      is_whole = is_whole && chosen[i] == i;
    }
    if (is_whole) return a;
  }
  return state_->Pure({TENON_OP_SHUFFLE, a.type, lanes, {a.id, b.id}, 0, std::move(chosen)});
}

Reg Code::Lanes(Reg vector, int first, int count) {
  if (vector.lanes == 1) return Widen(vector, count);
  std::vector<int32_t> picks(count);
  std::iota(picks.begin(), picks.end(), first);
  return Shuffle(vector, vector, picks);
}

Reg Code::Task() { return state_->Pure({TENON_OP_TASK, ElementType::kI64, 1}); }

Reg Code::Argument(int number) {
  return state_->Pure({TENON_OP_ARGUMENT, ElementType::kI64, 1, {}, number});
}

Reg Code::Binding(int number) {
  return state_->Pure({.opcode = TENON_OP_BINDING, .immediate = number});
}

Reg Code::Scratch(int64_t bytes) {
  return state_->RegOf(state_->tree.Append({.opcode = TENON_OP_SCRATCH, .immediate = bytes}, 0));
}

Reg Code::Load(ElementType type, Reg memory, Reg index, int lanes, int64_t stride, Reg mask) {
  return state_->Load(type, memory, index, lanes, stride, mask, !state_->load_scopes.empty());
}

Reg Code::LoadInOrder(ElementType type, Reg memory, Reg index, int lanes, int64_t stride) {
  return state_->Load(type, memory, index, lanes, stride, {}, /*is_stable=*/false);
}

Reg Code::Gather(ElementType type, Reg memory, Reg index, Reg offsets, Reg mask) {
  const int lanes = std::max(offsets.lanes, mask.lanes);
  if (const Reg offset = state_->Uniform(offsets)) {
    return Load(type, memory, index + Cast(offset, ElementType::kI64), lanes, 0, mask);
  }
  if (mask && ConstantBits(mask) == 1) mask = {};
  return state_->Read({TENON_OP_GATHER, type, lanes, {memory.id, index.id, offsets.id}}, mask,
                      !state_->load_scopes.empty());
}

void Code::Store(Reg memory, Reg index, Reg value, int64_t stride) {
  if (value.lanes == 1) stride = 1;
  state_->InOrder(state_->WithAlignment(
      {TENON_OP_STORE, value.type, value.lanes, {memory.id, index.id, value.id}, stride}));
}

void Code::Prefetch(ElementType type, Reg memory, Reg index) {
  state_->InOrder({TENON_OP_PREFETCH, type, 1, {memory.id, index.id}});
}

Reg Code::Poll(Reg binding) {
  return state_->InOrder({TENON_OP_POLL, ElementType::kU32, 1, {binding.id}});
}

Reg Code::Variable(Reg initial) {
  return state_->InOrder({TENON_OP_VARIABLE, initial.type, initial.lanes, {initial.id}});
}

Reg Code::Get(Reg variable) {
  return state_->InOrder({TENON_OP_GET, variable.type, variable.lanes, {variable.id}});
}

void Code::Set(Reg variable, Reg value) {
  state_->InOrder(
      {.opcode = TENON_OP_SET, .operands = {variable.id, Widen(value, variable.lanes).id}});
}

void Code::For(Reg begin, Reg end, int64_t step, const std::function<void(Reg)>& body) {
  const auto first = ConstantBits(begin);
  const auto limit = ConstantBits(end);
  const bool is_counted = first && limit;
  if (begin.id == end.id) return;
  if (is_counted && static_cast<int64_t>(*first) >= static_cast<int64_t>(*limit)) return;
  const bool runs_once = is_counted && *limit - *first <= static_cast<uint64_t>(step);
  const int32_t counter =
      state_->tree.Open({TENON_OP_FOR, ElementType::kI64, 1, {begin.id, end.id}, step}, runs_once);
  body(runs_once ? begin : state_->RegOf(counter));
  state_->tree.Close();
}

void Code::Loop(const std::function<void()>& body) { state_->Block({TENON_OP_LOOP}, body); }

void Code::BreakIf(Reg condition) {
  if (ConstantBits(condition) == 0) return;
  state_->InOrder({.opcode = TENON_OP_BREAK, .operands = {condition.id}});
}

void Code::If(Reg condition, const std::function<void()>& body) {
  const auto bits = ConstantBits(condition);
  if (!bits) {
    state_->Block({.opcode = TENON_OP_IF, .operands = {condition.id}}, body);
  } else if (*bits != 0) {
    body();
  }
}

void Code::Call(int function, const Regs& memories, const Regs& arguments) {
  Node call = {.opcode = TENON_OP_CALL, .immediate = function};
  for (const Reg memory : memories) call.operands.push_back(memory.id);
  for (const Reg argument : arguments) call.operands.push_back(argument.id);
  state_->InOrder(std::move(call));
}

Reg Code::Thread(int group_size) {
  state_->group_size = group_size;
  return state_->Pure({TENON_OP_THREAD, ElementType::kI64, 1});
}

Reg Code::Shared(int64_t offset, int64_t bytes) {
  state_->shared_bytes = std::max(state_->shared_bytes, offset + bytes);
  return state_->Pure({.opcode = TENON_OP_SHARED, .immediate = offset});
}

void Code::Barrier() { state_->InOrder({TENON_OP_BARRIER}); }

Reg Code::Exchange(Reg value, Reg member) {
  return state_->InOrder({TENON_OP_EXCHANGE, value.type, 1, {value.id, member.id}});
}

void Code::Atomic(TenonOpcode opcode, Reg binding, Reg index, Reg value) {
  state_->InOrder({TENON_OP_ATOMIC, value.type, 1, {binding.id, index.id, value.id}, opcode});
}

Reg Code::CompareExchange(Reg binding, Reg index, Reg expected, Reg desired) {
  return state_->InOrder({TENON_OP_COMPARE_EXCHANGE,
                          expected.type,
                          1,
                          {binding.id, index.id, expected.id, desired.id}});
}

void Code::CopyAhead(ElementType type, Reg shared, Reg to, Reg binding, Reg from, Reg condition) {
  state_->InOrder({TENON_OP_COPY_AHEAD,
                   type,
                   kGpuMemoryAlignment / ByteSize(type),
                   {shared.id, to.id, binding.id, from.id, condition.id}});
}

void Code::BatchCopies() { state_->InOrder({TENON_OP_BATCH_COPIES}); }

void Code::AwaitCopies(int spared_batches) {
  state_->InOrder({.opcode = TENON_OP_AWAIT_COPIES, .immediate = spared_batches});
}

Reg Code::MatrixLoad(int shape, bool is_left, Reg shared, Reg index, int64_t row_stride,
                     int64_t column_stride) {
  const TenonMatrixShape& sizes = target().matrix_shapes[shape];
  const int bytes = (is_left ? sizes.rows : sizes.columns) * sizes.depth *
                    ByteSize(static_cast<ElementType>(sizes.factor_type));
  return state_->InOrder({is_left ? TENON_OP_MATRIX_LOAD_LEFT : TENON_OP_MATRIX_LOAD_RIGHT,
                          ElementType::kU32,
                          bytes / 4 / target().subgroup_size,
                          {shared.id, index.id, Int(row_stride).id, Int(column_stride).id},
                          shape});
}

Reg Code::MatrixMultiply(int shape, Reg totals, Reg left, Reg right) {
  return state_->InOrder(
      {TENON_OP_MATRIX_MULTIPLY, totals.type, totals.lanes, {totals.id, left.id, right.id}, shape});
}

void Code::MatrixStore(int shape, Reg shared, Reg index, int64_t row_stride, Reg totals) {
  state_->InOrder({TENON_OP_MATRIX_STORE,
                   totals.type,
                   totals.lanes,
                   {shared.id, index.id, Int(row_stride).id, totals.id},
                   shape});
}

Code::StableLoads::StableLoads(Code& code) : code_(code) {
  State& state = *code_.state_;
  state.load_scopes.push_back({++state.load_scope_count, state.tree.depth()});
}

Code::StableLoads::~StableLoads() { code_.state_->load_scopes.pop_back(); }

void Code::NoteHalf(Reg value, Reg bits) { state_->halves[value.id] = bits.id; }

Reg Code::HalfOf(Reg value) const {
  const auto found = state_->halves.find(value.id);
  return found == state_->halves.end() ? Reg{} : state_->RegOf(found->second);
}

bool Code::IsVisible(Reg reg) const { return state_->tree.IsVisible(reg.id); }

Function Code::Finish() {
  Function function = state_->tree.Finish();
  if (!state_->target.has_f64) HoldF64AsBits(function);
  function.group_size = state_->group_size;
  function.shared_bytes = state_->shared_bytes;
  return function;
}

}  // namespace tenon

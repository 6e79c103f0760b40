#include "ptx/decoder.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

namespace cuda_standin::ptx {
namespace {

constexpr size_t kMaxParameterBytes = 32764;
constexpr size_t kMaxParameterBytesBefore81 = 4352;
constexpr size_t kMaxStaticSharedBytes = 48 << 10;
constexpr size_t kMaxLocalBytes = 512 << 10;

size_t AlignUp(size_t value, size_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

// Appends a variable to a space of `size` bytes and returns its offset.
uint64_t Append(size_t& size, const Variable& variable) {
  const size_t offset = AlignUp(size, variable.alignment);
  size = offset + variable.bytes();
  return offset;
}

std::optional<uint32_t> SpecialRegisterNamed(std::string_view name) {
  if (name == "%laneid") return kLaneIndex;
  if (name == "%warpid") return kWarpIndex;
  if (name == "%dynamic_smem_size") return kDynamicSharedBytes;
  const size_t axis = std::string_view("xyz").find(name.back());
  if (axis == name.npos) return std::nullopt;
  name.remove_suffix(1);
  if (name == "%tid.") return kThreadIndex + axis;
  if (name == "%ctaid.") return kBlockIndex + axis;
  if (name == "%ntid.") return kBlockExtent + axis;
  if (name == "%nctaid.") return kGridExtent + axis;
  return std::nullopt;
}

std::string Quoted(std::string_view text) { return "'" + std::string(text) + "'"; }

}  // namespace

Decoder::Decoder(const Syntax& syntax, Addresses globals)
    : syntax_(syntax), places_(std::move(globals)) {
  for (const Variable& variable : syntax.variables) module_scope_[variable.name] = &variable;
  NewValue(false, kSpecialRegisterCount);
  dynamic_shared_ = NewValue(true);
  carry_ = NewValue(false);
}

Kernel Decoder::DecodeEntry(const Function& entry) {
  kernel_.name = entry.name;
  kernel_.required_threads = entry.required_threads;
  for (const auto* extents : {&entry.max_threads, &entry.required_threads}) {
    if (extents->empty()) continue;
    kernel_.max_threads =
        std::min(kernel_.max_threads, (*extents)[0] * (*extents)[1] * (*extents)[2]);
  }
  Scope parameters;
  for (const Variable& parameter : entry.parameters) {
    parameters[parameter.name] = &parameter;
    places_[&parameter] = Append(kernel_.parameter_bytes, parameter);
    kernel_.parameters.push_back({places_[&parameter], parameter.bytes()});
  }
  DecodeBody(entry, std::move(parameters));
  prototype_ = {.line = entry.body.back().line};
  EmitExit(*this);

  kernel_.dynamic_shared_start = AlignUp(kernel_.shared_bytes, dynamic_shared_alignment_);
  kernel_.constants.push_back({dynamic_shared_, kernel_.dynamic_shared_start});
  const auto limit = [&](size_t bytes, size_t most, const std::string& what) {
    if (bytes <= most) return;
    Reject(entry.body[0].line, "entry " + Quoted(entry.name) + " uses too much " + what + " (" +
                                   std::to_string(bytes) + " bytes, at most " +
                                   std::to_string(most) + ")");
  };
  limit(kernel_.parameter_bytes,
        syntax_.version >= 81 ? kMaxParameterBytes : kMaxParameterBytesBefore81, "parameter space");
  limit(kernel_.shared_bytes, kMaxStaticSharedBytes, "shared memory");
  limit(kernel_.local_bytes, kMaxLocalBytes, "local memory");
  return std::move(kernel_);
}

void Decoder::DecodeBody(const Function& function, Scope parameters) {
  frames_.push_back({&function, {std::move(parameters)}});
  for (const Statement& statement : function.body) {
    Frame& frame = frames_.back();
    switch (statement.kind) {
      case Statement::kOpenScope:
        frame.scopes.emplace_back();
        break;
      case Statement::kCloseScope:
        frame.scopes.pop_back();
        break;
      case Statement::kDeclaration:
        for (const Variable& variable : statement.variables) {
          frame.scopes.back()[variable.name] = &variable;
        }
        break;
      case Statement::kLabel:
        if (!frame.labels.emplace(statement.text, kernel_.code.size()).second) {
          Reject(statement.line, "duplicate label " + Quoted(statement.text));
        }
        break;
      case Statement::kBranchTargets:
        break;
      case Statement::kInstruction:
        DecodeInstruction(statement);
        break;
    }
  }
  Frame& frame = frames_.back();
  frame.labels[kReturnLabel] = kernel_.code.size();
  for (const auto& [index, label] : frame.branches) {
    const auto target = frame.labels.find(label);
    Instruction& branch = kernel_.code[index];
    if (target == frame.labels.end()) Reject(branch.line, "unknown label " + Quoted(label));
    branch.immediate = target->second;
  }
  frames_.pop_back();
}

void Decoder::DecodeInstruction(const Statement& statement) {
  statement_ = &statement;
  std::string_view rest = statement.text;
  opcode_ = rest.substr(0, rest.find('.'));
  rest.remove_prefix(opcode_.size());
  while (!rest.empty()) {
    modifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));
    rest.remove_prefix(modifiers_.back().size() + 1);
  }
  operands_seen_ = temporaries_used_ = 0;
  first_instruction_ = kernel_.code.size();
  prototype_ = {.line = statement.line};
  if (statement.guard) {
    prototype_.guard = RegisterOfType(*statement.guard, kPred, kExact).offset;
    prototype_.guarded = true;
    prototype_.guard_negated = statement.guard->negated;
  }
  Check(DecodeMemory(*this) || DecodeMove(*this) || DecodeControl(*this) ||
        DecodeConversion(*this) || DecodeComparison(*this) || DecodeFloat(*this) ||
        DecodeAsyncCopy(*this) || DecodeMatrix(*this) || DecodeInteger(*this));
  if (!modifiers_.empty()) Fail("unknown modifier " + Quoted(modifiers_[0]));
  if (operands_seen_ != operand_count()) Fail("too many operands");
}

void Decoder::InlineCall(const Operand& callee, std::span<const Operand> results,
                         std::span<const Operand> arguments) {
  const auto function = std::ranges::find(syntax_.functions, callee.text, &Function::name);
  if (function == syntax_.functions.end() || function->is_entry) {
    Fail("unresolved function " + Quoted(callee.text));
  }
  if (std::ranges::find(frames_, &*function, &Frame::function) != frames_.end()) {
    Fail("the stand-in does not support recursion");
  }
  Check(!prototype_.guarded && modifiers_.empty() && operands_seen_ == operand_count());
  Scope scope;
  const auto bind = [&](const std::vector<Variable>& formal, std::span<const Operand> actual) {
    if (formal.size() != actual.size()) Fail("the call does not match the function");
    for (size_t i = 0; i < formal.size(); ++i) {
      const Variable* variable = Find(actual[i].text);
      Check(variable != nullptr && variable->space == Space::kParam);
      scope[formal[i].name] = variable;
    }
  };
  bind(function->results, results);
  bind(function->parameters, arguments);
  DecodeBody(*function, std::move(scope));
}

void Decoder::Fail(const std::string& message) const {
  Reject(statement_->line, message + " in " + Quoted(statement_->text));
}

void Decoder::Check(bool supported) const {
  if (!supported) Reject(statement_->line, "unknown instruction " + Quoted(statement_->text));
}

bool Decoder::Take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Decoder::TakeOneOf(std::initializer_list<std::string_view> choices) {
  for (size_t i = 0; i < choices.size(); ++i) {
    if (Take(choices.begin()[i])) return static_cast<int>(i);
  }
  return -1;
}

bool Decoder::TakeInOrder(std::initializer_list<std::string_view> modifiers) {
  const auto found = std::ranges::search(modifiers_, modifiers);
  modifiers_.erase(found.begin(), found.end());
  return found.begin() != found.end();
}

void Decoder::TakeCacheHints() {
  TakeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  std::erase_if(modifiers_, [](std::string_view modifier) {
    return modifier.starts_with("L1::") || modifier.starts_with("L2::");
  });
}

Type Decoder::PeekType() const {
  for (const std::string_view modifier : modifiers_) {
    if (const auto type = TypeNamed(modifier)) return *type;
  }
  return {};
}

Type Decoder::TakeType() {
  for (const std::string_view modifier : modifiers_) {
    if (const auto type = TypeNamed(modifier); type && Take(modifier)) return *type;
  }
  Reject(statement_->line, "unknown instruction " + Quoted(statement_->text));
}

Space Decoder::TakeSpace() {
  for (const std::string_view modifier : modifiers_) {
    const auto space = SpaceNamed(modifier);
    if (space && space != Space::kRegister && Take(modifier)) return *space;
  }
  return Space::kGeneric;
}

const Operand& Decoder::operand(size_t index) {
  if (index >= operand_count()) Fail("too few operands");
  operands_seen_ = std::max(operands_seen_, index + 1);
  return statement_->operands[index];
}

std::span<const Operand> Decoder::Items(size_t index) {
  const Operand& list = operand(index);
  if (list.kind == Operand::kList) return list.items;
  return {&list, 1};
}

const Variable* Decoder::Find(std::string_view name) const {
  const std::vector<Scope>& scopes = frames_.back().scopes;
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    if (const auto found = scope->find(name); found != scope->end()) return found->second;
  }
  const auto found = module_scope_.find(name);
  return found == module_scope_.end() ? nullptr : found->second;
}

// Without recursion, every variable can keep one place for the whole kernel.
uint64_t Decoder::Place(const Variable& variable) {
  if (const auto found = places_.find(&variable); found != places_.end()) return found->second;
  if (variable.space == Space::kGlobal) Fail("unresolved variable " + Quoted(variable.name));
  return places_[&variable] = variable.space == Space::kRegister
                                  ? NewValue(variable.type.wide(), variable.count).offset
                                  : Append(variable.space == Space::kShared ? kernel_.shared_bytes
                                                                            : kernel_.local_bytes,
                                           variable);
}

std::optional<Decoder::Register> Decoder::FindRegister(std::string_view name) {
  if (name.empty()) return std::nullopt;
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  uint32_t index = 0;
  const Variable* variable = Find(name.substr(0, digits));
  if (variable != nullptr && variable->is_range && digits < name.size()) {
    std::from_chars(name.data() + digits, name.data() + name.size(), index);
  } else {
    variable = Find(name);
    if (variable != nullptr && variable->is_range) return std::nullopt;
  }
  if (variable == nullptr) {
    const auto special = SpecialRegisterNamed(name);
    return special ? std::optional(Register{{*special * kNarrowBytes}, 32}) : std::nullopt;
  }
  if (variable->space != Space::kRegister || index >= variable->count) return std::nullopt;
  const bool wide = variable->type.wide();
  const uint32_t offset = Place(*variable) + index * (wide ? kWideBytes : kNarrowBytes);
  return Register{{offset, wide}, variable->type.bits};
}

bool Decoder::IsRegister(const Operand& operand) const {
  const Variable* variable = Find(operand.text);
  return variable == nullptr || variable->space == Space::kRegister;
}

bool Decoder::IsPredicate(const Operand& operand) {
  const auto found = operand.kind == Operand::kName ? FindRegister(operand.text) : std::nullopt;
  return found && found->bits == kPred.bits;
}

Value Decoder::RegisterOfType(const Operand& operand, Type type, Fit fit) {
  const auto found = operand.kind == Operand::kName ? FindRegister(operand.text) : std::nullopt;
  if (!found || operand.offset != 0) Fail("unknown register " + Quoted(operand.text));
  if (found->bits < type.bits || (found->bits > type.bits && fit == kExact)) {
    Fail("register " + Quoted(operand.text) + " has the wrong size");
  }
  return found->value;
}

Value Decoder::Source(const Operand& operand, Type type, Fit fit) {
  if (operand.kind == Operand::kNumber) {
    return Constant(LiteralBits(operand, type, statement_->line), type.wide());
  }
  if (operand.text == "WARP_SZ") return Constant(kWarpSize, type.wide());
  if (operand.negated) Fail("unexpected negation");
  return Resize(*this, RegisterOfType(operand, type, fit), type.wide());
}

Value Decoder::Source(size_t index, Type type, Fit fit) {
  return Source(operand(index), type, fit);
}

Value Decoder::Destination(const Operand& operand, Type type, Fit fit) {
  return operand.text == "_" ? Temporary(type.wide()) : RegisterOfType(operand, type, fit);
}

void Decoder::Assign(const Operand& operand, Type type, Value value, Fit fit) {
  const Value destination = Destination(operand, type, fit);
  value = Resize(*this, value, destination.wide, type.is_signed());
  const bool just_computed = kernel_.code.size() > first_instruction_ &&
                             kernel_.code.back().operands[0] == value.offset &&
                             std::ranges::count(temporaries_, value.offset) != 0;
  if (just_computed) {
    kernel_.code.back().operands[0] = destination.offset;
  } else {
    EmitMove(*this, destination, value);
  }
}

Space Decoder::SpaceOfParameter(const Operand& base) {
  if (frames_.size() > 1) return Space::kLocal;
  const bool of_entry = IsRegister(base) || frames_[0].scopes[0].contains(base.text);
  return of_entry ? Space::kParam : Space::kLocal;
}

Value Decoder::Address(const Operand& base) {
  if (base.kind == Operand::kNumber) return Source(base, {Type::kBits, 64});
  if (IsRegister(base)) return Resize(*this, RegisterOfType(base, kB32, kOrWider), true);
  const Variable& variable = *Find(base.text);
  if (!variable.is_extern || variable.space != Space::kShared) {
    return Constant(Place(variable) + base.offset, true);
  }
  dynamic_shared_alignment_ = std::max(dynamic_shared_alignment_, variable.alignment);
  return AddressPlus(*this, dynamic_shared_, base.offset);
}

Value Decoder::NewValue(bool wide, uint64_t count) {
  const Value value{static_cast<uint32_t>(kernel_.register_file_bytes), wide};
  kernel_.register_file_bytes += count * (wide ? kWideBytes : kNarrowBytes);
  if (kernel_.register_file_bytes > UINT32_MAX) Fail("too many registers");
  return value;
}

Value Decoder::Temporary(bool wide) {
  if (temporaries_used_ == temporaries_.size()) temporaries_.push_back(NewValue(true).offset);
  return {temporaries_[temporaries_used_++], wide};
}

Value Decoder::Constant(uint64_t bits, bool wide) {
  const auto [entry, is_new] = constants_.try_emplace({bits, wide});
  if (is_new) {
    entry->second = NewValue(wide);
    kernel_.constants.push_back({entry->second, bits});
  }
  return entry->second;
}

Instruction& Decoder::Emit(Handler handler, std::initializer_list<Value> operands) {
  Instruction& instruction = kernel_.code.emplace_back(prototype_);
  instruction.handler = handler;
  std::ranges::transform(operands, instruction.operands.begin(), &Value::offset);
  return instruction;
}

void Decoder::EmitBranch(Handler handler, std::string_view label) {
  frames_.back().branches.emplace_back(kernel_.code.size(), label);
  Emit(handler);
}

const std::vector<Operand>& Decoder::BranchTargets(std::string_view label) const {
  for (const Statement& statement : frames_.back().function->body) {
    if (statement.kind == Statement::kBranchTargets && statement.text == label) {
      return statement.operands;
    }
  }
  Fail("unknown list of targets " + Quoted(label));
}

std::vector<Kernel> Decode(const Syntax& syntax, const PlaceGlobal& place_global) {
  Decoder::Addresses globals;
  for (const Variable& variable : syntax.variables) {
    if (variable.space != Space::kGlobal || variable.is_extern) continue;
    std::vector<std::byte> contents(variable.bytes());
    const size_t element_bytes = variable.type.bits / 8;
    for (size_t i = 0; i < variable.initial.size(); ++i) {
      const uint64_t bits = LiteralBits(variable.initial[i], variable.type, 0);
      std::memcpy(&contents[i * element_bytes], &bits, element_bytes);
    }
    globals[&variable] = place_global(variable.name, contents);
  }
  std::vector<Kernel> kernels;
  for (const Function& function : syntax.functions) {
    if (function.is_entry) kernels.push_back(Decoder(syntax, globals).DecodeEntry(function));
  }
  return kernels;
}

}  // namespace cuda_standin::ptx

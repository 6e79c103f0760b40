// The CUDA plugin as another vendor's: it has the matrix shape that the option `shape` gives, such
// as "32,8,16", the least shared memory, and no copies ahead. Ordinary instructions stand for its
// units, and a thread's totals are neighbours in one row.
#include <dlfcn.h>

#include <deque>
#include <sstream>
#include <vector>

#include "c_api/tenon_plugin.h"

namespace {

constexpr TenonType kFactorTypes[] = {TENON_TYPE_BF16, TENON_TYPE_TF32, TENON_TYPE_I8};
constexpr int kSubgroupSize = 32;

const TenonPlugin* cuda;
TenonMatrixShape shape;

class Translation {
 public:
  explicit Translation(const TenonFunction& source) : source_(source), function_(source) {
    for (size_t i = 0; i < source.instruction_count; ++i) {
      positions_.push_back(Translate(source.instructions[i]));
    }
    function_.instructions = instructions_.data();
    function_.instruction_count = instructions_.size();
    function_.operands = operands_.data();
  }

  const TenonFunction* function() const { return &function_; }

 private:
  int32_t Add(TenonOpcode opcode, int type, int lanes, const std::vector<int32_t>& operands,
              int64_t immediate = 0) {
    instructions_.push_back({static_cast<uint16_t>(opcode), static_cast<uint8_t>(type),
                             static_cast<uint8_t>(lanes), static_cast<int16_t>(operands.size()), 0,
                             std::ssize(operands_), immediate});
    operands_.insert(operands_.end(), operands.begin(), operands.end());
    return static_cast<int32_t>(instructions_.size()) - 1;
  }
  int32_t Int(int64_t value) { return Add(TENON_OP_CONSTANT, TENON_TYPE_I64, 1, {}, value); }
  int32_t OnInts(TenonOpcode opcode, int32_t a, int32_t b) {
    return Add(opcode, TENON_TYPE_I64, 1, {a, b});
  }

  const TenonInstruction& SourceOf(const TenonInstruction& user, int operand) const {
    return source_.instructions[source_.operands[user.first_operand + operand]];
  }
  int32_t Operand(const TenonInstruction& user, int operand) const {
    return positions_[source_.operands[user.first_operand + operand]];
  }

  int32_t Translate(const TenonInstruction& instruction) {
    switch (instruction.opcode) {
      case TENON_OP_MATRIX_LOAD_LEFT:
      case TENON_OP_MATRIX_LOAD_RIGHT:
        return -1;  // The product reads the memory.
      case TENON_OP_MATRIX_MULTIPLY:
        return Multiply(instruction);
      case TENON_OP_MATRIX_STORE: {
        const int32_t index = Position(instruction, OwnRow(), OwnColumn(), Int(1));
        return Add(TENON_OP_STORE, instruction.type, instruction.lanes,
                   {Operand(instruction, 0), index, Operand(instruction, 3)}, 1);
      }
      default:
        return Copy(instruction);
    }
  }

  int32_t Copy(const TenonInstruction& instruction) {
    std::vector<int32_t> operands;
    for (int i = 0; i < instruction.operand_count; ++i) operands.push_back(Operand(instruction, i));
    const int32_t copy = Add(static_cast<TenonOpcode>(instruction.opcode), instruction.type,
                             instruction.lanes, operands, instruction.immediate);
    instructions_[copy].alignment = instruction.alignment;
    if (instruction.opcode == TENON_OP_SHUFFLE) {
      const int32_t* picks = source_.operands + instruction.immediate;
      instructions_[copy].immediate = std::ssize(operands_);
      operands_.insert(operands_.end(), picks, picks + instruction.lanes);
    }
    return copy;
  }

  int32_t FirstTotal() {
    const int32_t member =
        OnInts(TENON_OP_REM, Add(TENON_OP_THREAD, TENON_TYPE_I64, 1, {}), Int(kSubgroupSize));
    return OnInts(TENON_OP_MUL, member, Int(shape.rows * shape.columns / kSubgroupSize));
  }
  int32_t OwnRow() { return OnInts(TENON_OP_DIV, FirstTotal(), Int(shape.columns)); }
  int32_t OwnColumn() { return OnInts(TENON_OP_REM, FirstTotal(), Int(shape.columns)); }

  int32_t Position(const TenonInstruction& access, int32_t row, int32_t column,
                   int32_t column_stride) {
    const int32_t start =
        OnInts(TENON_OP_ADD, Operand(access, 1), OnInts(TENON_OP_MUL, row, Operand(access, 2)));
    return OnInts(TENON_OP_ADD, start, OnInts(TENON_OP_MUL, column, column_stride));
  }

  // From one row of a fragment, in the type of the totals.
  int32_t Factors(const TenonInstruction& load, int32_t row, int32_t column, int lanes) {
    const std::vector<int32_t> address = {Operand(load, 0),
                                          Position(load, row, column, Operand(load, 3))};
    const auto read = [&](TenonType type) {
      return Add(TENON_OP_LOAD, type, lanes, address, SourceOf(load, 3).immediate);
    };
    if (kFactorTypes[load.immediate] == TENON_TYPE_TF32) return read(TENON_TYPE_F32);
    if (kFactorTypes[load.immediate] == TENON_TYPE_I8) {
      return Add(TENON_OP_CONVERT, TENON_TYPE_I32, lanes, {read(TENON_TYPE_I8)});
    }
    const int32_t bits = Add(TENON_OP_CONVERT, TENON_TYPE_U32, lanes, {read(TENON_TYPE_U16)});
    const int32_t half = Add(TENON_OP_CONSTANT, TENON_TYPE_U32, lanes, {}, 16);
    return Add(TENON_OP_BITCAST, TENON_TYPE_F32, lanes,
               {Add(TENON_OP_SHL, TENON_TYPE_U32, lanes, {bits, half})});
  }

  int32_t Multiply(const TenonInstruction& product) {
    const auto on_totals = [&](TenonOpcode opcode, const std::vector<int32_t>& operands) {
      return Add(opcode, product.type, product.lanes, operands);
    };
    const int32_t totals = on_totals(TENON_OP_VARIABLE, {Operand(product, 0)});
    const int32_t row = OwnRow();
    const int32_t column = OwnColumn();
    const int32_t step = Add(TENON_OP_FOR, TENON_TYPE_I64, 1, {Int(0), Int(shape.depth)}, 1);
    const int32_t left = on_totals(TENON_OP_SPLAT, {Factors(SourceOf(product, 1), row, step, 1)});
    const int32_t terms =
        on_totals(TENON_OP_MUL, {left, Factors(SourceOf(product, 2), step, column, product.lanes)});
    Add(TENON_OP_SET, 0, 0,
        {totals, on_totals(TENON_OP_ADD, {on_totals(TENON_OP_GET, {totals}), terms})});
    Add(TENON_OP_END, 0, 0, {});
    return on_totals(TENON_OP_GET, {totals});
  }

  const TenonFunction& source_;
  TenonFunction function_;
  std::vector<int32_t> positions_;  // Of each of the source's instructions.
  std::vector<TenonInstruction> instructions_;
  std::vector<int32_t> operands_;
};

TenonError* Open(const TenonHost* host, TenonBackend** backend) {
  const char* option = host->option(host, "shape");
  std::istringstream sizes(option != nullptr ? option : "");
  if (char comma = 0; !(sizes >> shape.rows >> comma >> shape.columns >> comma >> shape.depth)) {
    return host->make_error(TENON_INVALID_ARGUMENT, "the option shape needs three sizes");
  }
  return cuda->open(host, backend);
}

// Bytes need sides of 16.
TenonError* Describe(TenonBackend* backend, int32_t device, TenonDeviceDescription* description) {
  TenonError* error = cuda->describe_device(backend, device, description);
  description->shared_bytes = 32 << 10;
  description->copies_ahead = 0;
  const int count = shape.rows < 16 || shape.columns < 16 || shape.depth < 16 ? 2 : 3;
  for (int i = 0; i < TENON_MAX_MATRIX_SHAPES; ++i) {
    description->matrix_shapes[i] = shape;
    description->matrix_shapes[i].factor_type = i < count ? kFactorTypes[i] : 0;
  }
  return error;
}

TenonError* Compile(TenonBackend* backend, const char* target, const TenonModule* module,
                    const TenonCompileOutput* output) {
  std::deque<Translation> translations;
  std::vector<const TenonFunction*> functions;
  for (size_t i = 0; i < module->function_count; ++i) {
    functions.push_back(translations.emplace_back(*module->functions[i]).function());
  }
  const TenonModule translated = {sizeof translated, functions.data(), functions.size()};
  return cuda->compile(backend, target, &translated, output);
}

TenonPlugin MakeTable() {
  const auto entry = reinterpret_cast<decltype(&tenon_plugin_entry)>(
      dlsym(dlopen(CUDA_PLUGIN, RTLD_NOW), "tenon_plugin_entry"));
  cuda = entry(TENON_PLUGIN_ABI_MAJOR, TENON_PLUGIN_ABI_MINOR);
  TenonPlugin table = *cuda;
  table.open = Open;
  table.describe_device = Describe;
  table.describe_target = nullptr;
  table.compile = Compile;
  table.extension = nullptr;
  return table;
}

}  // namespace

const TenonPlugin* tenon_plugin_entry(uint32_t /*abi_major*/, uint32_t /*abi_minor*/) {
  static const TenonPlugin table = MakeTable();
  return &table;
}

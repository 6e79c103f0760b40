// This works on the text, as only there is it final which selections LLVM has made into minima.
#include "gpu_cuda/min_max_guard.h"

#include <array>

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

namespace tenon::plugin::cuda {
namespace {

using llvm::StringRef;

// A line such as "max.s32 %r4, %r1, 0;".
struct Statement {
  explicit Statement(StringRef line) { llvm::SplitString(line, words, " \t,;"); }

  bool Is(StringRef opcode) const { return words.size() >= 4 && words[0].starts_with(opcode); }
  StringRef type() const { return words[0].rsplit('.').second; }
  // The width of its registers if they hold integers that the merged instructions take, or else 0.
  int IntegerBits() const {
    if (type().empty() || !StringRef("bsu").contains(type().front())) return 0;
    const StringRef size = type().drop_front();
    if (size == "16") return 16;
    return size == "32" || size == "16x2" ? 32 : 0;
  }
  StringRef result() const { return words[1]; }
  std::array<StringRef, 2> inputs() const { return {words[2], words[3]}; }

  llvm::SmallVector<StringRef, 8> words;
};

// Passes a register through a logic instruction whose table gives its first input.
void AppendIdentity(StringRef operand, int bits, std::string& ptx) {
  if (!operand.starts_with("%")) return;
  const std::string name = operand.str();
  if (bits == 32) {
    ptx += "\tlop3.b32 " + name + ", " + name + ", 0, 0, 0xf0;\n";
  } else {
    ptx += "\t{ .reg .b32 %wide; cvt.u32.u16 %wide, " + name +
           "; lop3.b32 %wide, %wide, 0, 0, 0xf0; cvt.u16.u32 " + name + ", %wide; }\n";
  }
}

class Guard {
 public:
  void Add(StringRef line) {
    const Statement statement(line);
    if (statement.Is("min.") || statement.Is("max.")) return AddExtremum(statement, line);
    if (statement.Is("setp.")) NoteComparison(statement);
    if (statement.Is("selp.")) GuardSelection(statement);
    Append(line);
  }

  std::string Take() { return std::move(ptx_); }

 private:
  void Append(StringRef line) { ptx_.append(line.begin(), line.end()).push_back('\n'); }

  void AddExtremum(const Statement& statement, StringRef line) {
    const int bits = statement.IntegerBits();
    if (bits == 0) return Append(line);
    for (const StringRef input : statement.inputs()) AppendIdentity(input, bits, ptx_);
    // LLVM itself merges a maximum with zero into the instruction before it.
    const auto [before, after] = line.split(".relu");
    Append(before.str() + after.str());
    if (after.empty()) return;
    const std::string result = statement.result().str();
    AppendIdentity(result, bits, ptx_);
    Append("\t{ .reg .b32 %zero; mov.b32 %zero, 0; max." + statement.type().str() + " " + result +
           ", " + result + ", %zero; }");
  }

  void NoteComparison(const Statement& statement) {
    const bool is_order = !statement.Is("setp.eq") && !statement.Is("setp.ne");
    if (is_order && statement.IntegerBits() != 0)
      compared_[statement.result()] = statement.inputs();
  }

  // The assembler makes a minimum of a selection between the values that were compared.
  void GuardSelection(const Statement& statement) {
    const auto compared = compared_.find(statement.words.back());
    if (statement.IntegerBits() == 0 || compared == compared_.end()) return;
    for (const StringRef input : statement.inputs()) {
      if (llvm::is_contained(compared->second, input))
        AppendIdentity(input, statement.IntegerBits(), ptx_);
    }
  }

  std::string ptx_;
  llvm::StringMap<std::array<StringRef, 2>> compared_;  // By predicate.
};

}  // namespace

std::string GuardMinimaAndMaxima(std::string_view ptx) {
  Guard guard;
  for (const StringRef line : llvm::split(StringRef(ptx).rtrim('\n'), '\n')) guard.Add(line);
  return guard.Take();
}

}  // namespace tenon::plugin::cuda

#include "cpu/x86/liveness.h"

#include <algorithm>
#include <ranges>

#include "llvm/ADT/BitVector.h"

namespace tenon::plugin::cpu::x86 {
namespace {

// Instructions that run one after another. Its sets have a bit for each register that any block
// reads before it writes it, since all others live within one block.
struct Block {
  size_t begin;
  size_t end;
  llvm::BitVector written = {};
  llvm::BitVector live_in = {};
  llvm::BitVector live_out = {};
};

class Liveness {
 public:
  explicit Liveness(const Function& function)
      : function_(function), code_(function.code), bits_(function.registers.size(), -1) {
    FindBlocks();
    FindCrossingRegisters();
    while (Propagate()) continue;
  }

  std::vector<Lifetime> Lifetimes() const {
    std::vector<Lifetime> lifetimes(function_.registers.size());
    for (const Block& block : std::views::reverse(blocks_)) {
      // Going backwards, a register lives from the block's start until its writer is found.
      const int start = ReadMoment(block.begin);
      const auto live_until = [&](Reg reg, int end) {
        Lifetime& spans = lifetimes[reg];
        if (spans.empty() || spans.back().begin > end) spans.push_back({start, end});
        spans.back().begin = start;
      };
      for (const unsigned bit : block.live_out.set_bits())
        live_until(crossing_[bit], ReadMoment(block.end));
      for (size_t i = block.end; i-- > block.begin;) {
        if (const Reg result = code_[i].result; result != kNone) {
          live_until(result, WriteMoment(i) + 1);
          lifetimes[result].back().begin = WriteMoment(i);
        }
        ForEachNeed(code_[i], [&](Reg reg) { live_until(reg, WriteMoment(i)); });
      }
    }
    for (Lifetime& spans : lifetimes) std::ranges::reverse(spans);
    return lifetimes;
  }

 private:
  template <typename Visit>
  void ForEachNeed(const Instruction& instruction, const Visit& visit) const {
    if (instruction.kind == Kind::kUpdate) visit(instruction.result);
    Instruction::ForEachRead(instruction, [&](Reg reg, bool) {
      if (!function_.registers[reg].is_constant) visit(reg);
    });
  }

  void FindBlocks() {
    block_of_label_.resize(function_.label_count);
    for (size_t i = 0; i < code_.size(); ++i) {
      if (i == 0 || code_[i].is_label() || code_[i - 1].is_jump()) blocks_.push_back({i, i});
      blocks_.back().end = i + 1;
      if (code_[i].is_label()) block_of_label_[code_[i].label] = blocks_.size() - 1;
    }
  }

  void FindCrossingRegisters() {
    std::vector<const Block*> last_writer(function_.registers.size());
    std::vector<std::pair<Block*, Reg>> needs;
    for (Block& block : blocks_) {
      for (size_t i = block.begin; i < block.end; ++i) {
        ForEachNeed(code_[i], [&](Reg reg) {
          if (last_writer[reg] == &block) return;
          needs.emplace_back(&block, reg);
          if (bits_[reg] >= 0) return;
          bits_[reg] = static_cast<int>(crossing_.size());
          crossing_.push_back(reg);
        });
        if (code_[i].result != kNone) last_writer[code_[i].result] = &block;
      }
    }
    for (Block& block : blocks_) {
      block.written = block.live_in = block.live_out = llvm::BitVector(crossing_.size());
      for (size_t i = block.begin; i < block.end; ++i) {
        if (code_[i].result != kNone && bits_[code_[i].result] >= 0)
          block.written.set(bits_[code_[i].result]);
      }
    }
    for (const auto& [block, reg] : needs) block->live_in.set(bits_[reg]);
  }

  // Returns whether anything changed.
  bool Propagate() {
    bool has_changed = false;
    llvm::BitVector passing;
    for (size_t i = blocks_.size(); i-- > 0;) {
      Block& block = blocks_[i];
      const Instruction& last = code_[block.end - 1];
      if (last.is_jump()) block.live_out |= blocks_[block_of_label_[last.label]].live_in;
      if (last.kind != Kind::kJump && i + 1 < blocks_.size())
        block.live_out |= blocks_[i + 1].live_in;
      passing = block.live_out;
      passing.reset(block.written).reset(block.live_in);
      has_changed = has_changed || passing.any();
      block.live_in |= passing;
    }
    return has_changed;
  }

  const Function& function_;
  const std::vector<Instruction>& code_;
  std::vector<Block> blocks_;
  std::vector<size_t> block_of_label_;
  std::vector<int> bits_;      // By register.
  std::vector<Reg> crossing_;  // By bit.
};

}  // namespace

std::vector<Lifetime> LifetimesOf(const Function& function) {
  return Liveness(function).Lifetimes();
}

}  // namespace tenon::plugin::cpu::x86

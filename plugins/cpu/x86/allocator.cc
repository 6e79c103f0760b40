// Three steps: join the registers that can be one; choose those that are used the most for the time
// that they live, as many as fit at each moment; and number those in the order in which they start.
#include "cpu/x86/allocator.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <span>

#include "cpu/x86/liveness.h"

namespace tenon::plugin::cpu::x86 {
namespace {

// Nothing, if they overlap.
std::optional<Lifetime> Joined(const Lifetime& a, const Lifetime& b) {
  Lifetime joined;
  for (const Span *left = a.begin(), *right = b.begin(); left != a.end() || right != b.end();) {
    const bool takes_left = right == b.end() || (left != a.end() && left->begin < right->begin);
    const Span next = takes_left ? *left++ : *right++;
    if (!joined.empty() && next.begin < joined.back().end) return std::nullopt;
    if (!joined.empty() && next.begin == joined.back().end) {
      joined.back().end = next.end;
    } else {
      joined.push_back(next);
    }
  }
  return joined;
}

class Allocator {
 public:
  explicit Allocator(Function& function)
      : function_(function),
        registers_(function.registers),
        lifetimes_(LifetimesOf(function)),
        roots_(registers_.size()),
        uses_(registers_.size()) {
    std::iota(roots_.begin(), roots_.end(), 0);
    allocation_.places.resize(registers_.size());
    for (int bank = 0; bank < kBankCount; ++bank) {
      allocation_.vacant[bank].assign(
          ReadMoment(function.code.size()),
          UsableRegisters(static_cast<Bank>(bank), function.has_avx512));
      demand_[bank].resize(ReadMoment(function.code.size()));
    }
  }

  Allocation Run() {
    JoinRegisters();
    CountUses();
    std::vector<Reg> chosen = Choose();
    std::ranges::sort(chosen, {},
                      [&](Reg reg) { return std::pair(lifetimes_[reg][0].begin, reg); });
    for (const Reg reg : chosen) Number(reg);
    for (Reg reg = 1; reg < std::ssize(registers_); ++reg) {
      if (!uses_[reg].moments.empty() && allocation_.places[reg].number < 0) Spill(reg);
    }
    return std::move(allocation_);
  }

 private:
  struct Uses {
    llvm::SmallVector<int, 4> moments;
    float weight = 0;
  };

  int BankOf(Reg reg) const { return static_cast<int>(registers_[reg].bank); }

  Reg Root(Reg reg) {
    while (roots_[reg] != reg) reg = roots_[reg] = roots_[roots_[reg]];
    return reg;
  }

  // A loop's copy stays apart, or it would be no shorter than its original.
  bool TryJoin(Reg first, Reg second) {
    const Reg a = Root(first);
    const Reg b = Root(second);
    if (a == b) return true;
    const auto stays_apart = [&](Reg reg) {
      return registers_[reg].is_constant || registers_[reg].copy_of != kNone;
    };
    if (stays_apart(a) || stays_apart(b)) return false;
    std::optional<Lifetime> joined = Joined(lifetimes_[a], lifetimes_[b]);
    if (!joined) return false;
    lifetimes_[a] = *std::move(joined);
    registers_[a].bytes = std::max(registers_[a].bytes, registers_[b].bytes);
    roots_[b] = a;
    return true;
  }

  void JoinRegisters() {
    std::vector<const Instruction*> wishes;
    for (const Instruction& each : function_.code) {
      if (each.kind == Kind::kMove || each.kind == Kind::kFused) wishes.push_back(&each);
    }
    std::ranges::stable_sort(wishes, std::greater(), [](const Instruction* each) {
      return std::pair(each->depth, each->kind);
    });
    for (const Instruction* each : wishes) {
      for (const Reg source : each->sources) {
        if (source == kNone || TryJoin(each->result, source)) break;
      }
    }
    for (Instruction& each : function_.code) {
      Instruction::ForEachRead(each, [&](Reg& reg, bool) { reg = Root(reg); });
      if (each.result != kNone) each.result = Root(each.result);
    }
  }

  // Wherever a register lies, an instruction that uses it takes one of the processor's.
  void CountUses() {
    for (size_t i = 0; i < function_.code.size(); ++i) {
      const Instruction& each = function_.code[i];
      if (each.kind == Kind::kCall) Clobber(WriteMoment(i));
      if (each.kind == Kind::kMove && each.result == each.sources[0]) continue;
      const float runs = RunsAtDepth(each.depth);
      const auto use = [&](Reg reg, int moment, float cost) {
        ++demand_[BankOf(reg)][moment];
        if (registers_[reg].is_constant) return;
        uses_[reg].moments.push_back(moment);
        uses_[reg].weight += cost * runs;
      };
      Instruction::ForEachRead(each, [&](Reg reg, bool is_foldable) {
        if (!is_foldable || !registers_[reg].IsImmediate())
          use(reg, ReadMoment(i), is_foldable ? 0.5 : 1);
      });
      if (each.kind == Kind::kUpdate) use(each.result, ReadMoment(i), 1);
      if (each.result != kNone) use(each.result, WriteMoment(i), 2);
    }
  }

  void Clobber(int moment) {
    for (const Bank bank : {Bank::kVector, Bank::kMask})
      demand_[static_cast<int>(bank)][moment] = kAllTaken;
  }

  std::vector<Reg> Choose() {
    std::vector<std::pair<float, Reg>> order;
    for (Reg reg = 1; reg < std::ssize(registers_); ++reg) {
      if (uses_[reg].moments.empty()) continue;
      int length = 0;
      for (const Span span : lifetimes_[reg]) length += span.end - span.begin;
      order.emplace_back(uses_[reg].weight / static_cast<float>(length), reg);
    }
    std::ranges::sort(order, std::greater());
    std::vector<Reg> chosen;
    for (const auto& [density, reg] : order) {
      if (TryTake(reg)) chosen.push_back(reg);
    }
    return chosen;
  }

  bool TryTake(Reg reg) {
    std::vector<uint8_t>& demand = demand_[BankOf(reg)];
    const int supply = std::popcount(UsableRegisters(registers_[reg].bank, function_.has_avx512));
    const auto during = [&](Span span) {
      return std::span(demand).subspan(span.begin, span.end - span.begin);
    };
    for (const int moment : uses_[reg].moments) --demand[moment];
    const bool fits = std::ranges::all_of(lifetimes_[reg], [&](Span span) {
      uint8_t most = 0;
      for (const uint8_t count : during(span)) most = std::max(most, count);
      return most < supply;
    });
    if (!fits) {
      for (const int moment : uses_[reg].moments) ++demand[moment];
      return false;
    }
    for (const Span span : lifetimes_[reg]) {
      for (uint8_t& count : during(span)) ++count;
    }
    return true;
  }

  // A lifetime with gaps may still find no register that is vacant throughout.
  void Number(Reg reg) {
    std::vector<uint32_t>& vacant = allocation_.vacant[BankOf(reg)];
    uint32_t choices = ~uint32_t{0};
    for (const Span span : lifetimes_[reg]) {
      for (int moment = span.begin; moment < span.end; ++moment) choices &= vacant[moment];
    }
    if (choices == 0) return;
    const Reg original = registers_[reg].copy_of;
    const int wish = original != kNone ? allocation_.places[Root(original)].number : -1;
    const int number = wish >= 0 && (choices >> wish & 1) != 0 ? wish : std::countr_zero(choices);
    allocation_.places[reg].number = static_cast<int8_t>(number);
    for (const Span span : lifetimes_[reg]) {
      for (uint32_t& each : std::span(vacant).subspan(span.begin, span.end - span.begin))
        each &= ~(uint32_t{1} << number);
    }
  }

  // The copy of a constant is that constant again.
  void Spill(Reg reg) {
    Register& spilled = registers_[reg];
    const Reg original = spilled.copy_of != kNone ? Root(spilled.copy_of) : kNone;
    if (original != kNone && registers_[original].is_constant) {
      spilled = registers_[original];
    } else {
      allocation_.places[reg].offset = function_.Reserve(spilled.bytes);
    }
  }

  static constexpr uint8_t kAllTaken = 64;

  Function& function_;
  std::vector<Register>& registers_;
  // By register.
  std::vector<Lifetime> lifetimes_;
  std::vector<Reg> roots_;
  std::vector<Uses> uses_;
  // For each bank and moment: how many of the processor's registers are spoken for.
  std::array<std::vector<uint8_t>, kBankCount> demand_;
  Allocation allocation_;
};

}  // namespace

Allocation Allocate(Function& function) { return Allocator(function).Run(); }

}  // namespace tenon::plugin::cpu::x86

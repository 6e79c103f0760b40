#include "cpu/x86/generator.h"

#include <algorithm>
#include <span>

#include "common/parallel_for.h"
#include "cpu/effort.h"
#include "cpu/x86/code_cache.h"
#include "cpu/x86/encoder.h"
#include "cpu/x86/lowering.h"
#include "cpu/x86/tidy.h"

namespace tenon::plugin::cpu::x86 {
namespace {

// With fewer in all, waking a thread takes longer than the work.
constexpr size_t kLeastSharedInstructions = 600;
constexpr size_t kCacheBytes = 2 << 20;

bool HasAll(const Processor& target, std::initializer_list<const char*> extensions) {
  return std::ranges::all_of(extensions, [&](const char* each) { return target.Has(each); });
}

Features FeaturesOf(const Processor& target) {
  const bool has_avx512 = target.Has("avx512bw");
  return {has_avx512, target.Has(has_avx512 ? "avx512vnni" : "avxvnni"),
          has_avx512 && target.Has("avx512bf16")};
}

// Each of those lanes takes four bytes here, where LLVM fits four times as many into a register.
bool IsMostlyNarrowLanes(const Source& source) {
  double narrow = 0;
  double all = 0;
  for (int position = 0; position < source.size(); ++position) {
    const TenonInstruction& instruction = source[position];
    if (instruction.lanes <= 1 || instruction.type == TENON_TYPE_BOOL ||
        instruction.opcode == TENON_OP_BITCAST)
      continue;
    const double weight = double{RunsAtDepth(source.LoopDepth(position))} * instruction.lanes;
    all += weight;
    narrow += SizeOf(instruction.type) < 4 ? weight : 0;
  }
  return narrow > all / 2;
}

Outcome GenerateFunction(const TenonFunction& function, const Features& features) {
  try {
    const Source source(function);
    if (EffortFor(function) == TENON_EFFORT_FULL && IsMostlyNarrowLanes(source))
      throw Declined{"many lanes of 8 or 16 bits"};
    Lowered lowered = Lower(source, features);
    Tidy(lowered.function);
    const Allocation allocation = Allocate(lowered.function);
    return {Encode(lowered.function, allocation), lowered.scratch_bytes};
  } catch (const Declined& declined) {
    return {.declined = declined.reason};
  }
}

CodeCache::Entry FindOrGenerate(const TenonFunction& function, const Features& features) {
  static auto* const kCache = new CodeCache(kCacheBytes);
  return kCache->FindOrMake(function, features,
                            [&] { return GenerateFunction(function, features); });
}

}  // namespace

bool Supports(const Processor& target) {
  return HasAll(target, {"avx2", "bmi2", "f16c", "fma", "lzcnt", "popcnt"}) &&
         (!target.Has("avx512bw") || HasAll(target, {"avx512dq", "avx512vl"}));
}

Generated Generate(const TenonHost& host, const Processor& target, const TenonModule& module) {
  const std::span functions(module.functions, module.function_count);
  const Features features = FeaturesOf(target);
  std::vector<CodeCache::Entry> outcomes(functions.size());
  size_t instructions = 0;
  for (const TenonFunction* function : functions) instructions += function->instruction_count;
  const size_t per_task =
      instructions < kLeastSharedInstructions ? std::max<size_t>(functions.size(), 1) : 1;
  ParallelFor(host, static_cast<int64_t>(functions.size() / per_task), [&](int64_t task) {
    for (size_t i = task * per_task; i < (task + 1) * per_task; ++i)
      outcomes[i] = FindOrGenerate(*functions[i], features);
  });

  Generated generated;
  for (const CodeCache::Entry& entry : outcomes) {
    const Outcome& outcome = *entry;
    const auto is_there = [&](const Reference& call) {
      return call.target >= 0 && call.target < std::ssize(generated.functions) &&
             generated.functions[call.target] && functions[call.target]->is_subroutine;
    };
    const char* declined = std::ranges::all_of(outcome.encoded.calls, is_there)
                               ? outcome.declined
                               : "a call of a subroutine that LLVM has";
    generated.reasons.emplace_back(declined != nullptr ? declined : "");
    generated.functions.emplace_back();
    if (declined != nullptr) continue;
    std::string& code = generated.code;
    const size_t start = code.size() + -code.size() % kCodeAlignment;
    code.resize(start);
    code += outcome.encoded.bytes;
    for (const Reference& call : outcome.encoded.calls)
      Resolve(code.data(), start + call.end, generated.functions[call.target]->entry);
    generated.functions.back() = {start + outcome.encoded.entry, code.size(),
                                  outcome.scratch_bytes};
  }
  return generated;
}

}  // namespace tenon::plugin::cpu::x86

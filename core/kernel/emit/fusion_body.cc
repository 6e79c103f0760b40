#include "core/kernel/emit/fusion_body.h"

#include <utility>

#include "core/ir/fusion.h"

namespace tenon {
namespace {

Memories Bindings(Code& code, size_t first, size_t count) {
  Memories memories;
  for (size_t i = 0; i < count; ++i)
    memories.push_back({code.Binding(static_cast<int>(first + i))});
  return memories;
}

// Row number `row` of `rows`.
Row RowOf(IndexMath& math, const Index& row, int64_t rows, const Dims& dims) {
  size_t axes = 0;
  int64_t count = 1;
  while (count < rows) count *= dims[axes++];
  if (count == rows) return {math.Unflatten(row, std::span(dims).first(axes))};
  const int64_t block = count / rows;
  const auto [outer, number] = math.DivMod(row, dims[axes - 1] / block);
  return {math.Unflatten(outer, std::span(dims).first(axes - 1)), block, number};
}

}  // namespace

FusionBody::FusionBody(Emitter& emitter, const Graph& region, const Memories& operands,
                       Memories results, Row row)
    : emitter(emitter),
      region(region),
      hero(HeroOf(region)),
      results(std::move(results)),
      row(std::move(row)),
      evaluator(emitter, region, operands) {
  for (const Memory& operand : operands) {
    for (const Memory& result : this->results) {
      overwrites_operand = overwrites_operand || operand.handle.id == result.handle.id;
    }
  }
}

FusionBody::FusionBody(const FusionBody& original, Emitter& trial)
    : FusionBody(trial, original.region, Bindings(trial.code, 0, original.region.parameters.size()),
                 Bindings(trial.code, original.region.parameters.size(), original.results.size()),
                 {}) {
  const auto unknown = [&](const Index& index) {
    const Reg argument = trial.code.Argument(static_cast<int>(row.axes()));
    return trial.math.Variable(argument, original.emitter.math.RangeOf(index));
  };
  for (const Index& index : original.row.leading) row.leading.push_back(unknown(index));
  row.block = original.row.block;
  if (row.block > 0) row.block_number = unknown(original.row.block_number);
  evaluator.IgnoreFill(original.evaluator.ignored_fill());
}

Dims FusionBody::Inner(const Dims& dims) const {
  Dims inner(dims.begin() + row.axes(), dims.end());
  if (row.block > 0) inner[0] = row.block;
  return inner;
}

Indices FusionBody::Whole(Indices inner) const {
  if (row.block > 0) inner[0] = inner[0] + row.block_number * row.block;
  return Join(row.leading, inner);
}

Regs FusionBody::ComputeResults(const Indices& indices) {
  const Dims& domain = DomainOf(region);
  IndexMath& math = emitter.math;
  Regs values;
  for (const Value result : region.results) {
    const Dims& dims = result.dims();
    values.push_back(evaluator.At(
        result, dims == domain ? indices : math.Unflatten(math.Flatten(indices, domain), dims)));
  }
  return values;
}

void FusionBody::StoreResults(const Indices& indices, const Regs& hero_values) {
  for (int i = 0; i < std::ssize(hero_values); ++i) evaluator.Bind(hero->result(i), hero_values[i]);
  // A result may overwrite an operand that another result reads, so all are computed first.
  const Regs values = ComputeResults(indices);
  const Index position = emitter.math.Flatten(indices, DomainOf(region));
  for (size_t i = 0; i < values.size(); ++i) {
    emitter.Store(results[i], region.results[i].type(), position, values[i]);
  }
}

void ForEachStage(Emitter& emitter, const Op& fusion, const Index& row, const Memories& operands,
                  const Memories& results,
                  const std::function<Memory(Value value, int64_t elements)>& allocate,
                  const std::function<void(FusionBody stage)>& emit) {
  const Graph& region = *fusion.regions[0];
  const int64_t rows = fusion.attrs.Int(Attr::kRows);
  Memories memories(region.value_count);
  for (size_t i = 0; i < operands.size(); ++i) memories[region.parameters[i].id()] = operands[i];
  for (size_t i = 0; i < results.size(); ++i) memories[region.results[i].id()] = results[i];
  const auto memories_of = [&](const Values& values) {
    Memories found;
    for (const Value value : values) {
      Memory& memory = memories[value.id()];
      if (!memory.handle) {
        const int64_t row_size = value.shape().elements() / rows;
        memory = allocate(value, row_size);
        memory.offset = memory.offset - row * row_size;
      }
      found.push_back(memory);
    }
    return found;
  };
  for (const auto& stage : region.ops) {
    if (stage->opcode != Opcode::kFusion) continue;
    const Graph& inner = *stage->regions[0];
    emit({emitter, inner, memories_of(stage->operands), memories_of(stage->results()),
          RowOf(emitter.math, row, rows, DomainOf(inner))});
  }
}

}  // namespace tenon

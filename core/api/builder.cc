// The builder hands each op to the code that imports those of a file, so both mean the same.
#include <deque>
#include <functional>

#include "absl/strings/match.h"
#include "c_api/tenon_builder.h"
#include "core/api/handles.h"
#include "core/import/import_attributes.h"
#include "core/import/raw_elements.h"
#include "core/import/sharding/shardings.h"
#include "core/ir/graph_limits.h"
#include "core/ir/location.h"
#include "core/ir/tensor.h"
#include "core/runtime/memory/strided_copy.h"
#include "os/float_mode.h"

struct TenonValue {
  const TenonBuilder* builder;
  tenon::Value value;
  tenon::Shape shape;  // The op, with its own, may be dropped when the builder builds.
  TenonShape view = {};
  const TenonValue* next = nullptr;
};

struct TenonBuilder {
  tenon::Program program = {};
  tenon::Builder graph = {};
  tenon::Location location = {};
  std::deque<TenonValue> values = {};
  int64_t op_count = 0;
  std::string last_op = {};
};

namespace tenon {
namespace {

template <typename T>
absl::StatusOr<std::span<const T>> ReadList(const T* data, size_t count, absl::string_view name) {
  if (data == nullptr && count > 0) return InvalidArgument("`", name, "` is null");
  return std::span(data, count);
}

absl::StatusOr<Values> ReadValues(const TenonBuilder& builder, const TenonValue* const* data,
                                  size_t count, absl::string_view kind) {
  TENON_ASSIGN_OR_RETURN(const auto list, ReadList(data, count, absl::StrCat(kind, "s")));
  Values values;
  for (const TenonValue* value : list) {
    if (value == nullptr || value->builder != &builder) {
      return InvalidArgument(kind, " ", values.size(),
                             value == nullptr ? " is null" : " belongs to another builder");
    }
    values.push_back(value->value);
  }
  return values;
}

absl::StatusOr<const source::Attribute*> ReadAttribute(const TenonAttribute& given,
                                                       source::Module& module) {
  if (given.kind == TENON_ATTRIBUTE_INTEGER) return module.NewInt(given.integer);
  if (given.kind == TENON_ATTRIBUTE_FLOAT)
    return module.NewNumber(ElementType::kF64, std::bit_cast<uint64_t>(given.number));
  if (given.data == nullptr && given.count > 0) return InvalidArgument("its data is null");
  if (given.kind == TENON_ATTRIBUTE_STRING)
    return module.NewString({static_cast<const char*>(given.data), given.count});
  const std::span integers(static_cast<const int64_t*>(given.data), given.count);
  Dims dims = {std::ssize(integers)};
  if (given.kind == TENON_ATTRIBUTE_TABLE) {
    if (given.integer < 1 || dims[0] % given.integer != 0)
      return InvalidArgument(dims[0], " integers do not make rows of ", given.integer);
    dims = {dims[0] / given.integer, given.integer};
  } else if (given.kind != TENON_ATTRIBUTE_INTEGERS) {
    return InvalidArgument(given.kind, " is not a kind of attribute");
  }
  return module.NewArray(Literal::FromInts({ElementType::kI64, dims}, integers));
}

absl::StatusOr<source::Dictionary> ReadAttributes(const TenonOp& op, source::Module& module) {
  TENON_ASSIGN_OR_RETURN(const auto list,
                         ReadList(op.attributes, op.attribute_count, "attributes"));
  source::Dictionary attributes;
  for (const TenonAttribute& given : list) {
    const absl::string_view name = absl::NullSafeStringView(given.name);
    // Files may carry hints for other compilers, but here an unknown name is a mistake.
    if (!source::IsKnownAttribute(name))
      return InvalidArgument("there is no attribute \"", name, "\"");
    const auto value = ReadAttribute(given, module);
    TENON_RETURN_IF_ERROR(Annotate(absl::StrCat("the attribute ", name), value.status()));
    attributes.push_back({name, *value});
  }
  return attributes;
}

absl::Status ReadRegions(const TenonOp& given, Op& op) {
  TENON_ASSIGN_OR_RETURN(const auto list,
                         ReadList(given.computations, given.computation_count, "computations"));
  for (const TenonComputation* computation : list) {
    TENON_REQUIRE_POINTER(computation);
    op.regions.push_back(computation->program.main);
  }
  return absl::OkStatus();
}

struct KnownOp {
  std::string name;  // With its dialect.
  std::function<absl::StatusOr<Values>(source::Draft&)> add;
};

// Tenon's own ops are not on offer.
absl::StatusOr<KnownOp> FindOp(absl::string_view name) {
  for (const absl::string_view dialect : {"stablehlo.", "chlo.", "func."}) {
    const std::string full = absl::StrCat(absl::StartsWith(name, dialect) ? "" : dialect, name);
    if (const source::Translation translation = source::FindTranslation(full))
      return KnownOp{full, translation};
    if (const std::optional<Opcode> opcode = OpcodeNamed(full)) {
      return KnownOp{full, [opcode = *opcode](source::Draft& draft) {
                       return source::AddInNormalForm(draft, opcode);
                     }};
    }
  }
  return InvalidArgument("there is no such op");
}

absl::StatusOr<Values> AddOp(TenonBuilder& builder, const TenonOp& given) {
  TENON_ASSIGN_OR_RETURN(const KnownOp known, FindOp(absl::NullSafeStringView(given.name)));
  source::Module module;
  source::Operation operation = {.name = known.name};
  TENON_ASSIGN_OR_RETURN(operation.attributes, ReadAttributes(given, module));

  source::Draft draft = {operation, {}, builder.graph};
  Op& op = draft.op;
  TENON_ASSIGN_OR_RETURN(op.operands,
                         ReadValues(builder, given.operands, given.operand_count, "operand"));
  TENON_ASSIGN_OR_RETURN(const auto shapes,
                         ReadList(given.result_shapes, given.result_count, "result_shapes"));
  for (const TenonShape& shape : shapes) {
    TENON_ASSIGN_OR_RETURN(op.shapes.emplace_back(), ReadShape(&shape));
  }
  TENON_RETURN_IF_ERROR(ReadRegions(given, op));
  TENON_ASSIGN_OR_RETURN(op.attrs, source::ImportAttributes(operation.attributes));
  TENON_RETURN_IF_ERROR(source::Shardings().ImportDevices(draft));
  return known.add(draft);
}

absl::StatusOr<Values> AddConstant(Builder& builder, const TenonShape* given, const void* data) {
  TENON_ASSIGN_OR_RETURN(const Shape laid_out, ReadShape(given));
  const Shape shape = {laid_out.type, laid_out.dims};
  if (shape.bytes() > 0) TENON_REQUIRE_POINTER(data);
  std::vector<std::byte> bytes(shape.bytes());
  CopyStrided(shape, static_cast<const std::byte*>(data), ByteStrides(laid_out), bytes.data(),
              ByteStrides(shape));
  source::ClearSpareBits(shape.type, bytes);
  return Values{Constant(builder, Literal(shape, std::move(bytes)))};
}

// Keeps the first error, and gives out the values that `add` makes.
template <typename Add>
const TenonValue* Record(TenonBuilder* builder, const char* op_name, const Add& add) {
  if (builder == nullptr || !builder->graph.status().ok()) return nullptr;
  const TenonValue* first = nullptr;
  builder->graph.Fail(CatchExceptions([&]() -> absl::Status {
    const DefaultFloatMode float_mode;
    const std::string place = absl::StrCat(builder->program.name, ":", ++builder->op_count);
    const Location location = builder->location ? builder->location : LocationAt(place);
    builder->graph.set_location(location);
    builder->last_op = std::string(absl::NullSafeStringView(op_name));
    const absl::StatusOr<Values> results = add();
    TENON_RETURN_IF_ERROR(
        Annotate(absl::StrCat(builder->last_op, " at ", PositionOf(location)), results.status()));
    TENON_RETURN_IF_ERROR(builder->graph.status());
    for (auto result = results->rbegin(); result != results->rend(); ++result) {
      TenonValue& value = builder->values.emplace_back(builder, *result, result->shape());
      value.view = ViewOf(value.shape);
      value.next = std::exchange(first, &value);
    }
    return absl::OkStatus();
  }));
  return builder->graph.status().ok() ? first : nullptr;
}

// An op may have become others, as `if` becomes `case`, and the graph's error names one of those.
absl::Status FirstError(const TenonBuilder& builder) {
  const absl::Status& error = builder.graph.status();
  return absl::StrContains(error.message(), builder.last_op + " at ")
             ? error
             : Annotate(builder.last_op, error);
}

absl::Status Build(TenonBuilder& builder, const Values& results, TenonComputation** computation) {
  Program program = builder.program;
  for (const Value& result : results) {
    program.signature.results.push_back({result.shape(), {std::ssize(program.signature.results)}});
  }
  builder.last_op = "build";
  absl::StatusOr<Region> graph = builder.graph.Finish(results);
  builder.graph.Fail(absl::FailedPreconditionError("the builder has built its computation"));
  TENON_ASSIGN_OR_RETURN(program.main, std::move(graph));
  TENON_RETURN_IF_ERROR(Annotate(program.name, GraphLimits().Check(*program.main)));
  *computation = new TenonComputation(std::move(program));
  return absl::OkStatus();
}

}  // namespace
}  // namespace tenon

using namespace tenon;

TenonError* tenon_builder_create(const char* name, TenonBuilder** builder) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(name);
    TENON_REQUIRE_POINTER(builder);
    *builder = new TenonBuilder{.program = {.name = name}};
    return absl::OkStatus();
  });
}

void tenon_builder_destroy(TenonBuilder* builder) { delete builder; }

void tenon_builder_set_location(TenonBuilder* builder, const char* location) {
  if (builder == nullptr) return;
  builder->graph.Fail(CatchExceptions([&] {
    builder->location = location != nullptr ? LocationAt(location) : nullptr;
    return absl::OkStatus();
  }));
}

const TenonValue* tenon_builder_parameter(TenonBuilder* builder, const TenonShape* shape,
                                          const char* name, int32_t donated) {
  return Record(builder, "parameter", [&]() -> absl::StatusOr<Values> {
    TENON_ASSIGN_OR_RETURN(const Shape given, ReadShape(shape));
    std::vector<Port>& ports = builder->program.signature.parameters;
    ports.push_back({.shape = given,
                     .path = {std::ssize(ports)},
                     .name = std::string(absl::NullSafeStringView(name)),
                     .donated = donated != 0});
    return Values{builder->graph.Parameter(given)};
  });
}

const TenonValue* tenon_builder_constant(TenonBuilder* builder, const TenonShape* shape,
                                         const void* data) {
  return Record(builder, "constant", [&] { return AddConstant(builder->graph, shape, data); });
}

const TenonValue* tenon_builder_op(TenonBuilder* builder, const TenonOp* op) {
  const bool is_whole = op != nullptr && op->struct_size >= FirstVersionOf(op).size;
  return Record(builder, is_whole ? op->name : "an op", [&]() -> absl::StatusOr<Values> {
    TENON_REQUIRE_POINTER(op);
    TENON_ASSIGN_OR_RETURN(const TenonOp given, ReadStruct(op));
    return AddOp(*builder, given);
  });
}

const TenonValue* tenon_value_next(const TenonValue* value) {
  return value != nullptr ? value->next : nullptr;
}

const TenonShape* tenon_value_shape(const TenonValue* value) {
  return value != nullptr ? &value->view : nullptr;
}

TenonError* tenon_builder_build(TenonBuilder* builder, const TenonValue* const* results,
                                size_t result_count, TenonComputation** computation) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(builder);
    TENON_REQUIRE_POINTER(computation);
    TENON_RETURN_IF_ERROR(FirstError(*builder));
    TENON_ASSIGN_OR_RETURN(const Values values,
                           ReadValues(*builder, results, result_count, "result"));
    return Build(*builder, values, computation);
  });
}

TenonError* tenon_computation_reducer(int32_t reducer, int32_t type,
                                      TenonComputation** computation) {
  return Guard([&] {
    constexpr Opcode kOpcodes[] = {Opcode::kAdd,     Opcode::kMultiply, Opcode::kMaximum,
                                   Opcode::kMinimum, Opcode::kAnd,      Opcode::kOr,
                                   Opcode::kCompare};
    TENON_REQUIRE_POINTER(computation);
    if (reducer < 0 || reducer >= std::ssize(kOpcodes))
      return InvalidArgument(reducer, " is not a reducer");
    TenonBuilder builder = {.program = {.name = "reducer"}};
    const TenonShape scalar = {type};
    const TenonValue* a = tenon_builder_parameter(&builder, &scalar, nullptr, 0);
    const TenonValue* b = tenon_builder_parameter(&builder, &scalar, nullptr, 0);
    TENON_RETURN_IF_ERROR(builder.graph.status());
    const Tensors operands = ToTensors(builder.graph, {a->value, b->value});
    const Opcode opcode = kOpcodes[reducer];
    return Build(
        builder,
        {opcode == Opcode::kCompare ? Ge(operands[0], operands[1]) : Apply(opcode, operands)},
        computation);
  });
}

#include "core/import/specialization.h"

#include "core/import/import_signature.h"
#include "core/import/normal_forms.h"
#include "core/ir/rewrite.h"

namespace tenon::source {
namespace {

absl::StatusOr<Shape> Specialize(const Shape& declared, int64_t position,
                                 const ArgumentSizes& sizes) {
  const auto given = sizes.find(position);
  if (given == sizes.end()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "parameter ", position, " is ", ToString(declared),
        ", which has a dynamic dimension, so the shape of its argument must be given"));
  }
  if (!Refines(given->second, declared.dims)) {
    return InvalidArgument("parameter ", position, " is ", ToString(declared),
                           ", but its argument has the shape ", ToString(given->second));
  }
  return Shape{declared.type, given->second};
}

}  // namespace

bool IsDynamic(const Type& type) { return Contains(type.shape.dims, kDynamicSize); }

Specialization SpecializationFor(const Module& module, const Block& block, const Values& arguments,
                                 bool takes_sizes) {
  Specialization needed;
  int64_t position = 0;
  for (size_t i = 0; i < block.arguments.size() && position < std::ssize(arguments); ++i) {
    const Type& type = *module.value(block.arguments[i]).type;
    const Value argument = arguments[position];
    if (IsDynamic(type)) needed.sizes[position] = argument.dims();
    const Literal* literal = ConstantOf(argument);
    takes_sizes = takes_sizes && argument.shape() == type.shape && argument.rank() == 0 &&
                  IsInteger(argument.type());
    // The number of the platform, if there is one, comes before the sizes and is not a constant.
    if (takes_sizes && literal != nullptr) needed.constants[position] = literal->IntAt(0);
    position += type.leaf_count;
  }
  return needed;
}

absl::StatusOr<std::vector<Values>> AddParameters(const Module& module, const Block& block,
                                                  const Specialization& given, Builder& builder) {
  std::vector<Values> arguments;
  int64_t position = 0;
  for (const int id : block.arguments) {
    const Type& type = *module.value(id).type;
    Shapes shapes;
    if (IsDynamic(type)) {
      TENON_ASSIGN_OR_RETURN(shapes.emplace_back(), Specialize(type.shape, position, given.sizes));
    } else {
      TENON_RETURN_IF_ERROR(AppendLeaves(type, shapes));
    }
    Values& leaves = arguments.emplace_back();
    for (const Shape& shape : shapes) {
      leaves.push_back(builder.Parameter(shape));
      if (const auto size = given.constants.find(position++); size != given.constants.end())
        leaves.back() = Constant(builder, Literal::FromInts(shape, {&size->second, 1}));
    }
  }
  return arguments;
}

}  // namespace tenon::source

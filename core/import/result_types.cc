#include "core/import/result_types.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/import/import_signature.h"
#include "core/import/normal_forms.h"
#include "core/import/specialization.h"

namespace tenon::source {

absl::Status AppendResultLeaves(const Type& type, Shapes& leaves) {
  if (!IsDynamic(type)) return AppendLeaves(type, leaves);
  leaves.push_back(type.shape);
  return absl::OkStatus();
}

absl::Status ExpectResults(const Shapes& declared, const Values& results) {
  const auto fits = [](const Shape& shape, Value result) {
    return shape.type == result.type() && Refines(result.dims(), shape.dims);
  };
  if (std::ranges::equal(declared, results, fits)) return absl::OkStatus();
  const auto list = [](const Shapes& shapes) {
    return absl::StrJoin(
        shapes, ", ", [](std::string* text, const Shape& shape) { text->append(ToString(shape)); });
  };
  return InvalidArgument("its results are (", list(ShapesOf(results)), "), but are declared as (",
                         list(declared), ")");
}

absl::Status ExpectStaticResults(const Module& module, const Operation& op) {
  Shapes shapes;
  for (const int id : op.results)
    TENON_RETURN_IF_ERROR(AppendLeaves(*module.value(id).type, shapes));
  return absl::OkStatus();
}

}  // namespace tenon::source

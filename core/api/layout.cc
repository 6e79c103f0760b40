#include "core/api/layout.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/api/boundary.h"
#include "core/cache/fingerprint.h"

namespace tenon {
namespace {

Dims RowMajor(int rank) { return Reversed(Sequence(rank)); }

std::vector<Dims> OrdersOf(const std::vector<Port>& ports) {
  std::vector<Dims> orders;
  for (const Port& port : ports) {
    const Shape& shape = port.shape;
    orders.push_back(shape.minor_to_major.empty() ? RowMajor(shape.rank()) : shape.minor_to_major);
  }
  return orders;
}

absl::Status Apply(const std::vector<Dims>& orders, std::vector<Port>& ports, const char* noun) {
  if (orders.size() != ports.size()) {
    return InvalidArgument("the layout has ", orders.size(), " ", noun, "s, but the program has ",
                           ports.size());
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    Shape& shape = ports[i].shape;
    if (std::ssize(orders[i]) != shape.rank()) {
      return InvalidArgument(noun, " ", i, ": layout ", ToString(orders[i]), " does not fit ",
                             ToString(shape));
    }
    shape = WithCanonicalLayout({shape.type, shape.dims, orders[i]});
  }
  return absl::OkStatus();
}

absl::StatusOr<Dims> ReadOrder(const int64_t* minor_to_major, int rank, int expected_rank) {
  if (rank != expected_rank) {
    return InvalidArgument("expected a layout of ", expected_rank, " axes, got ", rank);
  }
  if (rank < 0 || rank > kMaxRank) return InvalidArgument(rank, " is not a rank");
  if (minor_to_major == nullptr) return RowMajor(rank);
  Dims order(minor_to_major, minor_to_major + rank);
  if (std::ranges::is_permutation(order, Sequence(rank))) return order;
  return InvalidArgument("layout ", ToString(order), " does not list each axis once");
}

absl::StatusOr<std::vector<Dims>> ReadOrders(const TenonPort* const* ports, size_t count,
                                             int32_t preset) {
  if (count > 0) TENON_REQUIRE_POINTER(ports);
  std::vector<Dims> orders;
  for (const TenonPort* port : std::span(ports, count)) {
    TENON_REQUIRE_POINTER(port);
    const TenonShape& shape = port->shape;
    const int64_t* given = preset == TENON_LAYOUT_AS_GIVEN ? shape.minor_to_major : nullptr;
    TENON_ASSIGN_OR_RETURN(orders.emplace_back(), ReadOrder(given, shape.rank, shape.rank));
    if (preset == TENON_LAYOUT_COLUMN_MAJOR) std::ranges::reverse(orders.back());
  }
  return orders;
}

absl::Status Override(std::vector<Dims>& orders, const TenonPortLayout& chosen) {
  const char* noun = chosen.is_result != 0 ? "result " : "parameter ";
  if (chosen.index >= orders.size()) {
    return InvalidArgument("there is no ", noun, chosen.index, " among ", orders.size());
  }
  Dims& order = orders[chosen.index];
  const absl::StatusOr<Dims> given =
      ReadOrder(chosen.minor_to_major, chosen.rank, static_cast<int>(order.size()));
  if (!given.ok()) return Annotate(absl::StrCat(noun, chosen.index), given.status());
  order = *given;
  return absl::OkStatus();
}

std::string TextOf(const std::vector<Dims>& orders) {
  const auto append = [](std::string* text, const Dims& order) {
    absl::StrAppend(text, "{", absl::StrJoin(order, ","), "}");
  };
  return absl::StrCat("(", absl::StrJoin(orders, ", ", append), ")");
}

}  // namespace

TenonLayout LayoutOf(const Signature& signature) {
  return {OrdersOf(signature.parameters), OrdersOf(signature.results)};
}

absl::StatusOr<Program> WithLayout(Program program, const TenonLayout& layout) {
  TENON_RETURN_IF_ERROR(Apply(layout.parameters, program.signature.parameters, "parameter"));
  TENON_RETURN_IF_ERROR(Apply(layout.results, program.signature.results, "result"));
  return program;
}

}  // namespace tenon

using namespace tenon;

TenonError* tenon_layout_create(const TenonSignature* signature, int32_t preset,
                                const TenonPortLayout* chosen, size_t chosen_count,
                                TenonLayout** layout) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(signature);
    TENON_REQUIRE_POINTER(layout);
    if (chosen_count > 0) TENON_REQUIRE_POINTER(chosen);
    TENON_ASSIGN_OR_RETURN(const TenonSignature given, ReadStruct(signature));
    if (preset < TENON_LAYOUT_AS_GIVEN || preset > TENON_LAYOUT_COLUMN_MAJOR) {
      return InvalidArgument(preset, " is not a TenonLayoutPreset");
    }
    TenonLayout made;
    TENON_ASSIGN_OR_RETURN(made.parameters,
                           ReadOrders(given.parameters, given.parameter_count, preset));
    TENON_ASSIGN_OR_RETURN(made.results, ReadOrders(given.results, given.result_count, preset));
    for (const TenonPortLayout& port : std::span(chosen, chosen_count)) {
      TENON_RETURN_IF_ERROR(Override(port.is_result != 0 ? made.results : made.parameters, port));
    }
    made.text = TextOf(made.parameters) + " -> " + TextOf(made.results);
    *layout = new TenonLayout(std::move(made));
    return absl::OkStatus();
  });
}

void tenon_layout_destroy(TenonLayout* layout) { delete layout; }

const char* tenon_layout_text(const TenonLayout* layout) {
  return layout != nullptr ? layout->text.c_str() : nullptr;
}

int32_t tenon_layout_equal(const TenonLayout* a, const TenonLayout* b) {
  return a != nullptr && b != nullptr && a->text == b->text;
}

uint64_t tenon_layout_hash(const TenonLayout* layout) {
  if (layout == nullptr) return 0;
  const absl::string_view text = layout->text;
  return HashPieces({&text, 1}).low;
}

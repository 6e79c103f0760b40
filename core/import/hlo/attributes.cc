#include "core/import/hlo/attributes.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/import/import_attributes.h"
#include "core/import/sharding/syntax.h"
#include "core/import/text/elements.h"
#include "core/ir/collectives.h"

namespace tenon::source::hlo {
namespace {

using Renaming = std::pair<absl::string_view, absl::string_view>;

constexpr Renaming kRenamed[] = {
    {"custom_call_has_side_effect", "has_side_effect"},
    {"custom_call_target", "call_target_name"},
    {"direction", "comparison_direction"},
    {"distribution", "rng_distribution"},
    {"dynamic_slice_sizes", "slice_sizes"},
    {"lhs_batch_dims", "lhs_batching_dimensions"},
    {"lhs_contracting_dims", "lhs_contracting_dimensions"},
    {"rhs_batch_dims", "rhs_batching_dimensions"},
    {"rhs_contracting_dims", "rhs_contracting_dimensions"},
};

// What `dimensions` is called, by opcode.
constexpr Renaming kDimensions[] = {
    {"broadcast", "broadcast_dimensions"},
    {"concatenate", "dimension"},
    {"sort", "dimension"},
    {"get-dimension-size", "dimension"},
    {"transpose", "permutation"},
    {"all-gather", "dimension"},
    {"all-to-all", "dimension"},
    {"reduce-scatter", "dimension"},
};

constexpr Renaming kWindowFields[] = {
    {"size", "window_dimensions"},
    {"stride", "window_strides"},
    {"pad", "padding"},
    {"lhs_dilate", "base_dilations"},
    {"rhs_dilate", "window_dilations"},
    {"rhs_reversal", "window_reversal"},
};

absl::string_view Lookup(std::span<const Renaming> table, absl::string_view key,
                         absl::string_view fallback) {
  const auto found = std::ranges::find(table, key, &Renaming::first);
  return found == table.end() ? fallback : found->second;
}

class FieldTranslator {
 public:
  FieldTranslator(const Instruction& instruction, TextScanner& in, Module& module)
      : instruction_(instruction), opcode_(instruction.opcode), in_(in), module_(module) {}

  Dictionary Run() {
    for (const Field& field : instruction_.fields) {
      in_.Seek(field.offset);
      if (in_.ok()) Translate(field);
    }
    for (const char* count : {"feature_group_count", "batch_group_count"}) {
      if (opcode_ == "convolution" && !source::Find(entries_, count)) Add(count, module_.NewInt(1));
    }
    if (opcode_ == "triangular-solve" && !source::Find(entries_, "transpose_a")) {
      Add("transpose_a", module_.NewString("NO_TRANSPOSE"));
    }
    return std::move(entries_);
  }

 private:
  void Add(absl::string_view name, const Attribute* value) { entries_.push_back({name, value}); }

  void Translate(const Field& field) {
    const absl::string_view name = field.name;
    if (name == "window") return ReadWindow();
    if (name == "dim_labels") return ReadLabels(field);
    if (name == "padding") return ReadPadding(field);
    if (name == "slice") return ReadSlice();
    if (name == "operand_precision") return ReadPrecisions();
    if (name == "operand_layout_constraints") return ReadLayouts();
    if (name == "dimensions") return ReadDimensions(field);
    if (name == "algorithm" && opcode_ == "rng-bit-generator") return Read("rng_algorithm", field);
    if (name == "algorithm" && opcode_ == "dot") return Add("algorithm", Enumerator(field.text));
    if (name == "type" && opcode_ == "compare") return Add("compare_type", Enumerator(field.text));
    if (name == "order" && field.text == "TOTAL") return Add("total_order", module_.NewInt(1));
    if (name == "replica_groups" || name == "source_target_pairs") return ReadDevices(name);
    if (name == "frontend_attributes" && (opcode_ == "send" || opcode_ == "recv")) {
      return ReadTransferPairs(field);
    }
    const bool is_hint = name == "index" ||
                         (name == "backend_config" && opcode_ != "custom-call") ||
                         (name == "is_stable" && opcode_ != "sort");
    if (!is_hint) Read(Lookup(kRenamed, name, name), field);
  }

  // Reads a value of the kind that the IR's attribute of this name has, if there is one.
  void Read(absl::string_view name, const Field& field) {
    const std::optional<Attr> key = KeyNamed(name);
    if (!key) return;
    switch (InfoOf(*key).kind) {
      case AttrKind::kInt:
        return Add(name, module_.NewInt(in_.Integer()));
      case AttrKind::kBool:
        return Add(name, Number(ElementType::kBool));
      case AttrKind::kFloat:
        return Add(name, Number(ElementType::kF32));
      case AttrKind::kEnum:
        return Add(name, Enumerator(field.text));
      case AttrKind::kInts:
        return Add(name, module_.NewInts(ReadIntegers(in_)));
      case AttrKind::kString:
        return Add(
            name, module_.NewString(in_.Peek() == '"' ? ReadString(in_) : std::string(field.text)));
      case AttrKind::kArray:
        return;
    }
  }

  const Attribute* Number(ElementType type) {
    return module_.NewNumber(type, ReadElementBits(in_, type));
  }

  const Attribute* Enumerator(absl::string_view text) {
    return module_.NewString(absl::AsciiStrToUpper(absl::StripPrefix(text, "rng_")));
  }

  void ReadDimensions(const Field& field) {
    const absl::string_view name = Lookup(kDimensions, opcode_, field.name);
    const Dims axes = ReadIntegers(in_);
    if (name != "dimension") return Add(name, module_.NewInts(axes));
    if (axes.size() != 1) return in_.Fail(field.offset, "expected one dimension");
    if (opcode_ != "all-to-all") return Add(name, module_.NewInt(axes[0]));
    for (const char* key : {"split_dimension", "concat_dimension"})
      Add(key, module_.NewInt(axes[0]));
  }

  // {{0,1},{2,3}}, [2,2]<=[4] or a mesh and its axes
  void ReadDevices(absl::string_view name) {
    if (in_.AcceptWord("mesh")) return Add(name, ReadHloMeshGroups(in_, module_));
    if (in_.Peek() == '[') {
      const DeviceArray array = ReadDeviceArray(in_);
      if (!in_.ok()) return;
      return Add(name, module_.NewArray(
                           Literal::FromInts({ElementType::kI64, array.dims}, array.devices)));
    }
    const size_t start = in_.Offset();
    Groups groups;
    in_.List("{", "}", [&] { groups.push_back(ReadIntegers(in_)); });
    const auto is_too_long = [](const auto& list) { return std::ssize(list) > kMaxDevices; };
    if (is_too_long(groups) || std::ranges::any_of(groups, is_too_long)) {
      return in_.Fail(start, absl::StrCat(name, " exceeds the limit of ", kMaxDevices, " devices"));
    }
    Add(name, module_.NewArray(ToTable(groups)));
  }

  void ReadTransferPairs(const Field& field) {
    const size_t key = field.text.find("_xla_send_recv_source_target_pairs");
    const size_t start = field.text.find('{', key);
    if (start == absl::string_view::npos) return;
    in_.Seek(field.offset + start);
    ReadDevices("source_target_pairs");
  }

  // 1_2x3_4 has a group for each axis. Those of fewer than `most` numbers are filled with zeros.
  Dims ReadGroups(const Field& field, size_t least, size_t most) {
    Dims numbers;
    for (const absl::string_view group : absl::StrSplit(field.text, 'x')) {
      const size_t first = numbers.size();
      bool valid = true;
      for (const absl::string_view part : absl::StrSplit(group, '_')) {
        valid &= absl::SimpleAtoi(part, &numbers.emplace_back());
      }
      if (!valid || numbers.size() < first + least || numbers.size() > first + most) {
        in_.Fail(field.offset, absl::StrCat("expected ", field.name, " to be like ",
                                            least == 1 ? "2x3" : "0_1x2_3"));
      }
      numbers.resize(first + most);
    }
    return numbers;
  }

  void ReadWindow() {
    for (const Field& field : ReadFieldsInBraces(in_)) {
      const absl::string_view name = Lookup(kWindowFields, field.name, "");
      if (name.empty()) return in_.Fail(field.offset, absl::StrCat("a window has no ", field.name));
      // A convolution's window is its kernel.
      if (field.name == "size" && opcode_ == "convolution") continue;
      const size_t width = field.name == "pad" ? 2 : 1;
      Add(name, module_.NewInts(ReadGroups(field, width, width)));
    }
  }

  // `numbers` holds three for each axis.
  void AddColumns(const std::array<const char*, 3>& names, const Dims& numbers) {
    for (size_t column = 0; column < names.size(); ++column) {
      Dims values;
      for (size_t i = column; i < numbers.size(); i += names.size()) values.push_back(numbers[i]);
      Add(names[column], module_.NewInts(values));
    }
  }

  void ReadPadding(const Field& field) {
    AddColumns({"edge_padding_low", "edge_padding_high", "interior_padding"},
               ReadGroups(field, 2, 3));
  }

  void ReadSlice() {
    Dims numbers;
    in_.List("{", "}", [&] {
      for (const char* separator : {"[", ":"}) {
        in_.Expect(separator);
        numbers.push_back(in_.Integer());
      }
      numbers.push_back(in_.Accept(":") ? in_.Integer() : 1);
      in_.Expect("]");
    });
    AddColumns({"start_indices", "limit_indices", "strides"}, numbers);
  }

  void ReadLabels(const Field& field) {
    const std::vector<absl::string_view> terms =
        absl::StrSplit(field.text, absl::ByAnyChar("_->"), absl::SkipEmpty());
    bool valid = terms.size() == 3;
    for (size_t i = 0; valid && i < terms.size(); ++i) {
      const std::string labels = absl::StrCat(i == 1 ? "oi" : "bf", "0123456789");
      Dims axes;
      for (const char label : labels.substr(0, terms[i].size())) {
        axes.push_back(static_cast<int64_t>(terms[i].find(label)));
      }
      valid = axes.size() == terms[i].size() && !Contains(axes, -1);
      Add(std::array{"input_axes", "kernel_axes", "output_axes"}[i], module_.NewInts(axes));
    }
    if (!valid) in_.Fail(field.offset, "expected dim_labels to be like b01f_01io->b01f");
  }

  void ReadPrecisions() {
    Dictionary items;
    in_.List("{", "}", [&] { items.push_back({"", Enumerator(in_.Word())}); });
    Add("precision_config", module_.NewList(std::move(items)));
  }

  // A custom call that constrains its operands' layouts also means those of its own shape.
  void ReadLayouts() {
    const auto append = [&](const FlatShape& shape, Dictionary& layouts) {
      for (const Leaf& leaf : shape.leaves) {
        layouts.push_back({"", module_.NewInts(leaf.minor_to_major)});
      }
    };
    Dictionary operands;
    Dictionary results;
    in_.List("{", "}", [&] { append(ReadShape(in_, module_), operands); });
    append(instruction_.shape, results);
    Add("operand_layouts", module_.NewList(std::move(operands)));
    Add("result_layouts", module_.NewList(std::move(results)));
  }

  const Instruction& instruction_;
  const absl::string_view opcode_;
  TextScanner& in_;
  Module& module_;
  Dictionary entries_;
};

}  // namespace

Dictionary TranslateAttributes(const Instruction& instruction, TextScanner& in, Module& module) {
  return FieldTranslator(instruction, in, module).Run();
}

}  // namespace tenon::source::hlo

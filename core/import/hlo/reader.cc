#include "core/import/hlo/reader.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/import/hlo/instructions.h"

namespace tenon::source {
namespace hlo {
namespace {

// A frame names a location, which names a file. The tables come in the opposite order.
void ReadStackFrames(const Document& document, DocumentState& context) {
  TextScanner& in = context.in;
  absl::flat_hash_map<int64_t, std::string> files;
  absl::flat_hash_map<int64_t, const Place*> locations;
  for (const TableRow& row : document.rows) {
    in.Seek(row.offset);
    if (row.table == "FileNames") files[row.id] = ReadString(in);
    if (row.table != "FileLocations" && row.table != "StackFrames") continue;
    const Fields fields = ReadFieldsInBraces(in);
    const auto number = [&](const char* name) {
      return SeekTo(in, fields, name) ? in.Integer() : 0;
    };
    if (row.table == "StackFrames") {
      context.stack_frames[row.id] = locations[number("file_location_id")];
    } else {
      locations[row.id] = context.module.NewFilePlace(files[number("file_name_id")], number("line"),
                                                      number("column"));
    }
  }
}

// Turns what the module's first line says of the entry into attributes of its function.
class EntryAnnotator {
 public:
  EntryAnnotator(const Document& document, DocumentState& context)
      : fields_(document.fields),
        entry_(document.computations[document.entry]),
        in_(context.in),
        module_(context.module) {
    for (const int position : entry_.parameters) {
      const Instruction& parameter = entry_.instructions[position];
      first_leaves_.push_back(parameters_.size());
      const Attribute* name = module_.NewString(std::string(parameter.name));
      parameters_.insert(parameters_.end(), parameter.shape.leaves.size(),
                         {{"jax.arg_info", name}});
    }
    results_.resize(ResultShape().leaves.size());
  }

  void Annotate(Operation& function) {
    if (SeekTo(in_, fields_, "entry_computation_layout")) ReadLayouts();
    if (SeekTo(in_, fields_, "input_output_alias")) in_.List("{", "}", [&] { ReadAlias(); });
    if (SeekTo(in_, fields_, "buffer_donor")) {
      in_.List("{", "}", [&] { ReadParameterAndSet("jax.buffer_donor", 1); });
    }
    function.attributes.push_back({"arg_attrs", ListOf(parameters_)});
    function.attributes.push_back({"res_attrs", ListOf(results_)});
  }

 private:
  const FlatShape& ResultShape() const { return entry_.instructions[entry_.root].shape; }

  const Attribute* ListOf(const std::vector<Dictionary>& dictionaries) {
    Dictionary items;
    for (const Dictionary& each : dictionaries) items.push_back({"", module_.NewDictionary(each)});
    return module_.NewList(std::move(items));
  }

  void ReadLayouts() {
    std::vector<Leaf> declared;
    for (const int position : entry_.parameters) {
      const std::vector<Leaf>& leaves = entry_.instructions[position].shape.leaves;
      declared.insert(declared.end(), leaves.begin(), leaves.end());
    }
    in_.Expect("{");
    ReadLayoutsOf(declared, parameters_);
    in_.Expect("->");
    ReadLayoutsOf(ResultShape().leaves, results_);
    in_.Expect("}");
  }

  void ReadLayoutsOf(const std::vector<Leaf>& declared, std::vector<Dictionary>& attributes) {
    const size_t start = in_.Offset();
    const std::vector<Leaf> leaves = ReadShape(in_, module_).leaves;
    const auto shape_of = [](const Leaf& leaf) -> const Shape& { return leaf.type->shape; };
    if (!std::ranges::equal(leaves, declared, {}, shape_of, shape_of)) {
      return in_.Fail(start,
                      absl::StrCat("entry_computation_layout has other shapes than ", entry_.name));
    }
    for (size_t i = 0; i < leaves.size(); ++i) {
      const std::string mode = absl::StrCat("{", absl::StrJoin(leaves[i].minor_to_major, ","), "}");
      attributes[i].push_back({"mhlo.layout_mode", module_.NewString(mode)});
    }
  }

  // {0}: (1, {}, may-alias)
  void ReadAlias() {
    const size_t result = ReadPath(in_, ResultShape());
    in_.Expect(":");
    ReadParameterAndSet("tf.aliasing_output", static_cast<int64_t>(result));
  }

  void ReadParameterAndSet(absl::string_view attribute, int64_t value) {
    in_.Expect("(");
    const size_t start = in_.Offset();
    const int64_t number = in_.Integer();
    if (number < 0 || number >= std::ssize(entry_.parameters)) {
      return in_.Fail(start, absl::StrCat("there is no parameter ", number));
    }
    in_.Expect(",");
    const size_t leaf = ReadPath(in_, entry_.instructions[entry_.parameters[number]].shape);
    if (in_.Accept(",")) ReadName(in_);
    in_.Expect(")");
    if (!in_.ok()) return;
    parameters_[first_leaves_[number] + leaf].push_back({attribute, module_.NewInt(value)});
  }

  const Fields& fields_;
  const Computation& entry_;
  TextScanner& in_;
  Module& module_;
  std::vector<size_t> first_leaves_;    // Of each parameter.
  std::vector<Dictionary> parameters_;  // For each leaf.
  std::vector<Dictionary> results_;
};

Operation TranslateDocument(const Document& document, DocumentState& context) {
  Operation top{.name = "builtin.module",
                .attributes = {{"sym_name", context.module.NewString(std::string(document.name))}}};
  for (const auto& [field, name] : {std::pair{"replica_count", "mhlo.num_replicas"},
                                    std::pair{"num_partitions", "mhlo.num_partitions"}}) {
    if (!SeekTo(context.in, document.fields, field)) continue;
    top.attributes.push_back({name, context.module.NewInt(context.in.Integer())});
  }
  ReadStackFrames(document, context);
  for (const Computation& each : document.computations) context.computations[each.name] = &each;
  std::vector<Operation>& functions = top.regions.emplace_back().ops;
  for (const Computation& each : document.computations) {
    functions.push_back(TranslateComputation(each, context));
  }
  EntryAnnotator(document, context).Annotate(functions[document.entry]);
  return top;
}

}  // namespace
}  // namespace hlo

bool IsHlo(absl::string_view text) { return TextScanner(text, "").PeekWord() == "HloModule"; }

absl::StatusOr<std::string> ReadHlo(absl::string_view text, absl::string_view source_name,
                                    Module& module) {
  TextScanner in(text, source_name);
  const hlo::Document document = hlo::ReadDocument(in, module);
  TENON_RETURN_IF_ERROR(in.status());
  hlo::DocumentState context{in, module};
  module.top().ops.push_back(hlo::TranslateDocument(document, context));
  TENON_RETURN_IF_ERROR(in.status());
  return std::string(document.computations[document.entry].name);
}

}  // namespace tenon::source

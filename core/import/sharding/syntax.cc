#include "core/import/sharding/syntax.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "core/ir/collectives.h"

namespace tenon::source {
namespace {

Dims ReadIntegerList(TextScanner& in, absl::string_view open, absl::string_view close) {
  Dims values;
  in.List(open, close, [&] { values.push_back(in.Integer()); });
  return values;
}

// MLIR puts it in double quotes, and HLO in single ones.
const Attribute* ReadAxisName(TextScanner& in, Module& module) {
  if (!in.Accept("'")) return module.NewString(in.String());
  const absl::string_view name = in.PeekWord().empty() ? in.Number() : in.Word();
  in.Expect("'");
  return module.NewString(std::string(name));
}

// ["x"=2, "y"=4]
const Attribute* ReadMeshAxes(TextScanner& in, Module& module) {
  Dictionary axes;
  in.List("[", "]", [&] {
    const Attribute* name = ReadAxisName(in, module);
    in.Expect("=");
    axes.push_back(
        {{}, module.NewDictionary({{"name", name}, {"size", module.NewInt(in.Integer())}})});
  });
  return module.NewList(std::move(axes));
}

const Attribute* ReadAxis(TextScanner& in, Module& module) {
  Dictionary fields = {{"name", ReadAxisName(in, module)}};
  if (in.Accept(":")) fields.push_back({"sub_axis_info", ReadSubAxis(in, module)});
  return module.NewDictionary(std::move(fields));
}

// {"x", ?}p1
const Attribute* ReadDimension(TextScanner& in, Module& module) {
  Dictionary axes;
  bool is_closed = true;
  in.List("{", "}", [&] {
    if (in.Accept("?")) {
      is_closed = false;
    } else {
      axes.push_back({{}, ReadAxis(in, module)});
    }
  });
  if (in.Peek() == 'p') in.Word();  // A priority, which is a hint.
  return module.NewDictionary(
      {{"axes", module.NewList(std::move(axes))}, {"is_closed", module.NewInt(is_closed ? 1 : 0)}});
}

// Zero if they are not the sizes of an array of devices.
int64_t DeviceCount(const Dims& dims) {
  int64_t count = 1;
  for (const int64_t size : dims) {
    if (size < 1 || size > kMaxDevices / count) return 0;
    count *= size;
  }
  return dims.size() <= kMaxRank ? count : 0;
}

// [2,2]T(1,0): the numbers from 0 on as such an array, transposed.
Dims ReadTransposedSequence(TextScanner& in) {
  const size_t start = in.Offset();
  const Dims dims = ReadIntegerList(in, "[", "]");
  const Dims order = Sequence(std::ssize(dims));
  const Dims permutation = in.AcceptWord("T") ? ReadIntegerList(in, "(", ")") : order;
  if (DeviceCount(dims) == 0 || !std::ranges::is_permutation(permutation, order)) {
    in.Fail(start, absl::StrCat("expected at most ", kMaxDevices, " devices, as in [2,2]T(1,0)"));
    return {};
  }
  const Dims strides = RowMajorStrides(dims);
  Dims numbers = {0};
  for (const int64_t axis : permutation) {
    Dims longer;
    for (const int64_t number : numbers) {
      for (int64_t i = 0; i < dims[axis]; ++i) longer.push_back(number + i * strides[axis]);
    }
    numbers = std::move(longer);
  }
  return numbers;
}

Dims ReadDeviceList(TextScanner& in) {
  if (in.Peek() == '[') return ReadTransposedSequence(in);
  Dims devices;
  do {
    devices.push_back(in.Integer());
  } while (in.Accept(","));
  return devices;
}

// Factors are named i to z, and then z_1 and so on. A word such as "ij" has several.
Dims ReadFactors(TextScanner& in) {
  Dims factors;
  int64_t suffix = 0;
  for (const char letter : in.Word()) {
    if (absl::ascii_isalpha(letter)) {
      factors.push_back(letter - 'i');
      suffix = 0;
    } else if (absl::ascii_isdigit(letter) && !factors.empty() && suffix < INT32_MAX) {
      suffix = 10 * suffix + (letter - '0');
      factors.back() = 'z' - 'i' + suffix;
    }
  }
  return factors;
}

// ([i, jk], [])
const Attribute* ReadFactorsOfArrays(TextScanner& in, Module& module) {
  Dictionary arrays;
  in.List("(", ")", [&] {
    Dictionary axes;
    in.List("[", "]", [&] { axes.push_back({{}, module.NewInts(ReadFactors(in))}); });
    arrays.push_back({{}, module.NewList(std::move(axes))});
  });
  return module.NewList(std::move(arrays));
}

// <([i, j])->([j]) {i=8, j=16} reduction={i}, custom>
const Attribute* ReadRule(TextScanner& in, Module& module) {
  const size_t start = in.Offset();
  in.Expect("<");
  const Attribute* operands = ReadFactorsOfArrays(in, module);
  in.Expect("->");
  const Attribute* results = ReadFactorsOfArrays(in, module);
  Dims sizes;
  const auto read_size = [&] {
    in.Word();
    in.Expect("=");
    sizes.push_back(in.Integer());
  };
  if (in.Peek() == '{') in.List("{", "}", read_size);
  in.Seek(start);
  in.SkipBrackets();
  return module.NewDictionary(
      {{"sizes", module.NewInts(sizes)}, {"operands", operands}, {"results", results}});
}

}  // namespace

const Attribute* ReadMesh(TextScanner& in, Module& module) {
  Dictionary fields;
  in.List("<", ">", [&] {
    if (!in.AcceptWord("device_ids")) return fields.push_back({"axes", ReadMeshAxes(in, module)});
    in.Expect("=");
    fields.push_back({"device_ids", module.NewInts(ReadIntegerList(in, "[", "]"))});
  });
  return module.NewDictionary(std::move(fields));
}

const Attribute* ReadSubAxis(TextScanner& in, Module& module) {
  in.Expect("(");
  const Attribute* before = module.NewInt(in.Integer());
  in.Expect(")");
  return module.NewDictionary({{"pre_size", before}, {"size", module.NewInt(in.Integer())}});
}

const Attribute* ReadAxes(TextScanner& in, Module& module) {
  Dictionary axes;
  in.List("{", "}", [&] { axes.push_back({{}, ReadAxis(in, module)}); });
  return module.NewList(std::move(axes));
}

const Attribute* ReadSharding(TextScanner& in, Module& module) {
  in.Expect("<");
  Dictionary fields = {
      {"mesh", in.AcceptWord("mesh") ? ReadMesh(in, module) : module.NewString(in.Symbol())}};
  in.Expect(",");
  Dictionary dimensions;
  in.List("[", "]", [&] { dimensions.push_back({{}, ReadDimension(in, module)}); });
  fields.push_back({"dimensions", module.NewList(std::move(dimensions))});
  while (in.Accept(",")) {
    const absl::string_view key = in.Word();
    in.Expect("=");
    if (in.Peek() != '{') {
      const absl::string_view kind = in.Word();
      fields.push_back({"reduction", module.NewInt(kind == "max" ? 1 : kind == "min" ? 2 : 0)});
    }
    fields.push_back({key, ReadAxes(in, module)});
  }
  in.Expect(">");
  return module.NewDictionary(std::move(fields));
}

const Attribute* ReadShardings(TextScanner& in, Module& module) {
  Dictionary shardings;
  in.List("[", "]", [&] { shardings.push_back({{}, ReadSharding(in, module)}); });
  return module.NewList(std::move(shardings));
}

const Attribute* ReadShardyAttribute(absl::string_view name, TextScanner& in, Module& module) {
  if (name == "#sdy.mesh") return ReadMesh(in, module);
  if (name == "#sdy.sharding") return ReadSharding(in, module);
  if (name == "#sdy.op_sharding_rule") return ReadRule(in, module);
  const bool is_list = name == "#sdy.sharding_per_value";
  if (!is_list && name != "#sdy") return nullptr;
  const size_t start = in.Offset();
  in.Expect("<");
  if (!is_list && !in.AcceptWord("manual_axes")) {
    in.Seek(start);
    in.SkipBrackets();
    return module.NewOpaque();
  }
  const Attribute* list = is_list ? ReadShardings(in, module) : ReadAxes(in, module);
  in.Expect(">");
  return list;
}

bool IsShardyCollective(absl::string_view op_name) {
  constexpr absl::string_view kNames[] = {"sdy.all_gather",
                                          "sdy.all_reduce",
                                          "sdy.all_slice",
                                          "sdy.all_to_all",
                                          "sdy.collective_permute",
                                          "sdy.reduce_scatter",
                                          "sdy.replicated_to_unreduced",
                                          "sdy.sharded_to_unreduced"};
  return std::ranges::count(kNames, op_name) > 0;
}

const Attribute* ReadHloMeshGroups(TextScanner& in, Module& module) {
  Dictionary mesh = {{"axes", ReadMeshAxes(in, module)}};
  if (in.Accept(",")) {
    in.ExpectWord("device_ids");
    in.Expect("=");
    in.Expect("(");
    mesh.push_back({"device_ids", module.NewInts(ReadDeviceList(in))});
    in.Expect(")");
  }
  return module.NewDictionary(
      {{"mesh", module.NewDictionary(std::move(mesh))}, {"axes", ReadAxes(in, module)}});
}

DeviceArray ReadDeviceArray(TextScanner& in) {
  const size_t start = in.Offset();
  DeviceArray array{.dims = ReadIntegerList(in, "[", "]")};
  in.Accept("<=");
  array.devices = ReadDeviceList(in);
  if (array.devices.empty() || DeviceCount(array.dims) != std::ssize(array.devices)) {
    in.Fail(start, absl::StrCat("expected an array of at most ", kMaxDevices,
                                " devices, such as [2,2]<=[4]"));
  }
  return array;
}

}  // namespace tenon::source

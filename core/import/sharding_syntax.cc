#include "core/import/sharding_syntax.h"

#include <algorithm>

#include "core/ir/collectives.h"

namespace tenon::source {
namespace {

Dims ReadIntegerList(TextScanner& in, absl::string_view open, absl::string_view close) {
  Dims values;
  in.List(open, close, [&] { values.push_back(in.Integer()); });
  return values;
}

const Attribute* ReadAxis(TextScanner& in, Module& module) {
  Dictionary fields = {{"name", module.NewString(in.String())}};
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

// The numbers from 0 on as an array of `dims`, transposed.
Dims TransposedSequence(const Dims& dims, const Dims& permutation) {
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

}  // namespace

const Attribute* ReadMesh(TextScanner& in, Module& module) {
  Dictionary axes;
  Dims devices;
  in.List("<", ">", [&] {
    if (in.AcceptWord("device_ids")) {
      in.Expect("=");
      devices = ReadIntegerList(in, "[", "]");
      return;
    }
    in.List("[", "]", [&] {
      const Attribute* name = module.NewString(in.String());
      in.Expect("=");
      axes.push_back(
          {{}, module.NewDictionary({{"name", name}, {"size", module.NewInt(in.Integer())}})});
    });
  });
  return module.NewDictionary(
      {{"axes", module.NewList(std::move(axes))}, {"device_ids", module.NewInts(devices)}});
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

DeviceArray ReadDeviceArray(TextScanner& in) {
  const size_t start = in.Offset();
  DeviceArray array{.dims = ReadIntegerList(in, "[", "]")};
  if (in.Accept("<=")) {
    const Dims dims = ReadIntegerList(in, "[", "]");
    const Dims order = Sequence(std::ssize(dims));
    const Dims permutation = in.AcceptWord("T") ? ReadIntegerList(in, "(", ")") : order;
    if (DeviceCount(dims) > 0 && std::ranges::is_permutation(permutation, order)) {
      array.devices = TransposedSequence(dims, permutation);
    }
  } else {
    do {
      array.devices.push_back(in.Integer());
    } while (in.Accept(","));
  }
  if (array.devices.empty() || DeviceCount(array.dims) != std::ssize(array.devices)) {
    in.Fail(start, absl::StrCat("expected an array of at most ", kMaxDevices,
                                " devices, such as [2,2]<=[4]"));
  }
  return array;
}

}  // namespace tenon::source

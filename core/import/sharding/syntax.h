// Reads the text of meshes and shardings. Shardy's attributes become these dictionaries and lists,
// from bytecode too:
//
//   mesh       {axes = [{name, size}...], device_ids}
//   axis       {name, sub_axis_info = {pre_size, size}}, or just its name
//   sharding   {mesh = a mesh or its name, dimensions = [{axes, is_closed}...], unreduced = axes,
//               reduction = 0 for a sum, 1 for a maximum or 2 for a minimum}
//   rule       {sizes of the factors, operands and results = [[the factors of an axis...]...]}
#pragma once

#include "core/import/source_module.h"
#include "core/import/text/scanner.h"

namespace tenon::source {

const Attribute* ReadMesh(TextScanner& in, Module& module);       // <["x"=2], device_ids=[1, 0]>
const Attribute* ReadSubAxis(TextScanner& in, Module& module);    // (1)2
const Attribute* ReadAxes(TextScanner& in, Module& module);       // {"x", "y":(1)2}
const Attribute* ReadSharding(TextScanner& in, Module& module);   // <@mesh, [{"x", ?}, {}]>
const Attribute* ReadShardings(TextScanner& in, Module& module);  // [<...>, <...>]
// What follows a name such as #sdy.sharding. Null if the name is not of one of the above.
const Attribute* ReadShardyAttribute(absl::string_view name, TextScanner& in, Module& module);

// Whether the op, such as sdy.all_gather, only gives an array the sharding `out_sharding`.
bool IsShardyCollective(absl::string_view op_name);

// ['x'=2,'y'=2], device_ids=(3,2,1,0) {'x'}, as the dictionary {mesh, axes}.
const Attribute* ReadHloMeshGroups(TextScanner& in, Module& module);

// XLA's arrays of device numbers.
struct DeviceArray {
  Dims dims;
  Dims devices;
};

// [2,2]0,2,1,3 or [2,2]<=[2,2]T(1,0)
DeviceArray ReadDeviceArray(TextScanner& in);

}  // namespace tenon::source

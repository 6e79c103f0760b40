#include "executable.h"

#include <algorithm>

#include "c_api/tenon_report.h"
#include "client.h"
#include "error.h"

namespace tenon::pjrt {
namespace {

constexpr std::string_view kProgramFormat = "mlir";

// A serialized executable is this line, the options and the source, each after its size, and then
// a saved executable.
constexpr std::string_view kSerializedMagic = "Tenon PJRT executable 1\n";
using SerializedSize = uint64_t;

NamedValue Cost(std::string_view name, double amount) {
  NamedValue value = Named(name, NamedValue::kFloat);
  value.real = static_cast<float>(amount);
  return value;
}

LoadedExecutable* Load(Client& client, std::string_view source, std::string_view options,
                       std::string_view saved = {}) {
  return new LoadedExecutable{std::make_shared<Program>(client, source, options, saved)};
}

Owned<TenonComputation, tenon_computation_destroy> Read(std::string_view source) {
  TenonComputation* computation;
  Check(tenon_computation_read(source.data(), source.size(), nullptr, &computation));
  return Owned<TenonComputation, tenon_computation_destroy>(computation);
}

TenonError* Append(void* string, const void* piece, size_t size) {
  static_cast<std::string*>(string)->append(static_cast<const char*>(piece), size);
  return nullptr;
}

std::string_view TakeFront(std::string_view& bytes, size_t size) {
  if (size > bytes.size()) {
    throw Error(TENON_INVALID_ARGUMENT, "the serialized executable is cut short");
  }
  const std::string_view front = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return front;
}

void AppendSized(std::string_view part, std::string& bytes) {
  const SerializedSize size = part.size();
  bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(part);
}

std::string_view TakeSized(std::string_view& bytes) {
  SerializedSize size;
  TakeFront(bytes, sizeof size).copy(reinterpret_cast<char*>(&size), sizeof size);
  return TakeFront(bytes, size);
}

bool GiveEqualCode(const CompileOptions& a, const CompileOptions& b) {
  return a.replicas == b.replicas && a.partitions == b.partitions && a.fast_math == b.fast_math &&
         a.verify_passes == b.verify_passes && a.disabled_passes == b.disabled_passes;
}

// An array that asks for a memory which the devices lack stays in their own.
int32_t KindOf(const TenonPort& port, const Client& client) {
  for (const Memory* memory : client.devices[0]->memories) {
    if (kMemoryKinds[memory->kind] == port.memory_kind) return memory->kind;
  }
  return 0;
}

}  // namespace

PortList::PortList(const TenonPort* const* ports, size_t count, int32_t partition_count,
                   const Client& client) {
  for (const TenonPort* port : std::span(ports, count)) {
    const std::string_view kind = kMemoryKinds[kind_numbers.emplace_back(KindOf(*port, client))];
    kinds.push_back(kind.data());
    kind_sizes.push_back(kind.size());
    const TenonShape shape = AsArray(port->shape);
    types.push_back(ToPjrtType(shape.type));
    dims.insert(dims.end(), shape.dims, shape.dims + shape.rank);
    ranks.push_back(shape.rank);
    layouts.emplace_back(shape);
    if (partition_count > 1) shardings.push_back(SerializeSharding(*port, partition_count));
  }
  for (const std::string& sharding : shardings) {
    sharding_pointers.push_back(sharding.data());
    sharding_sizes.push_back(sharding.size());
  }
  for (const Layout& layout : layouts) layout_pointers.push_back(&layout);
}

Placement::Placement(Client& client, const TenonAssignment* assignment) {
  const int32_t partitions = tenon_assignment_partition_count(assignment);
  for (int32_t place = 0; place < tenon_assignment_replica_count(assignment) * partitions;
       ++place) {
    Device& device = client.FindDevice(tenon_assignment_devices(assignment)[place]);
    if (device.index < 0) continue;
    devices.push_back(&device);
    places.push_back(place);
    positions.push_back({place / partitions, place % partitions});
  }
}

Program::Program(Client& client, std::string_view source, std::string_view options_proto,
                 std::string_view saved)
    : source(source),
      options_proto(options_proto),
      options(ParseCompileOptions(options_proto)),
      code_(Compile(client, options.devices.empty() ? nullptr : options.devices.data(), saved)),
      placement(client, assignment()),
      parameters(signature().parameters, signature().parameter_count, options.partitions, client),
      results(signature().results, signature().result_count, options.partitions, client),
      costs{Cost("flops", info().flops), Cost("bytes accessed", info().bytes_accessed),
            Cost("kernels", static_cast<double>(info().kernel_count))} {}

Code Program::Compile(Client& client, const int32_t* devices, std::string_view saved) const {
  TenonAssignment* given = nullptr;
  if (devices != nullptr)
    Check(tenon_assignment_create(options.replicas, options.partitions, devices, &given));
  const Owned<TenonAssignment, tenon_assignment_destroy> owned_assignment(given);
  const int32_t device = given != nullptr ? 0 : options.local_device;
  TenonExecutable* code;
  if (!saved.empty()) {
    const TenonLoadOptions settings = {.struct_size = sizeof settings,
                                       .source_name = "the serialized executable",
                                       .assignment = given,
                                       .dump_folder = options.dump.c_str()};
    Check(tenon_executable_load(client.handle.get(), device, saved.data(), saved.size(), &settings,
                                &code));
    return Code(code);
  }
  const TenonCompileOptions settings = {.struct_size = sizeof settings,
                                        .fast_math = options.fast_math,
                                        .verify_passes = options.verify_passes,
                                        .dump_folder = options.dump.c_str(),
                                        .disabled_passes = options.disabled_passes.c_str(),
                                        .replica_count = options.replicas,
                                        .partition_count = options.partitions,
                                        .assignment = given,
                                        // XLA and JAX define the default precision so.
                                        .allow_tf32 = 1};
  Check(tenon_compile(client.handle.get(), device, Read(source).get(), &settings, &code));
  return Code(code);
}

void Program::Save(std::string& bytes) const {
  Check(tenon_executable_save(code(), Read(source).get(), Append, &bytes));
}

void Program::Print(std::string& text) const {
  Check(tenon_executable_print(code(), Read(source).get(), Append, &text));
}

std::pair<const Code*, int32_t> Program::CodeFor(const Device& target) {
  const auto own = std::ranges::find(placement.devices, &target);
  if (own != placement.devices.end())
    return {&code_, placement.places[own - placement.devices.begin()]};
  if (options.replicas > 1 || options.partitions > 1) {
    throw Error(TENON_INVALID_ARGUMENT,
                target.label + " is not in the assignment " + tenon_assignment_text(assignment()));
  }
  const std::lock_guard lock(mutex_);
  auto other = code_elsewhere_.find(&target);
  if (other == code_elsewhere_.end())
    other = code_elsewhere_.emplace(&target, Compile(*target.client, &target.id)).first;
  return {&other->second, 0};
}

void CompileProgram(CompileArguments& call) {
  const ProgramText& program = *call.program;
  if (ViewOf(program.format) != kProgramFormat) {
    throw Error(TENON_UNIMPLEMENTED,
                "Tenon compiles StableHLO text or bytecode, in the format \"mlir\", not \"" +
                    std::string(ViewOf(program.format)) + "\"");
  }
  call.executable = Load(*call.client, {program.code, program.size}, ViewOf(call.options));
}

// Callers parse the answer with their own MLIR, so it is the program as they sent it.
void CopyProgramText(Query<Executable, ProgramText*>& call) {
  if (call.subject->program->options.partitions > 1) {
    // Tenon's Python package takes the text from this message.
    std::string message = "a partitioned program has no standard form. Each device runs:\n";
    call.subject->program->Print(message);
    throw Error(TENON_UNIMPLEMENTED, std::move(message));
  }
  const std::string& source = call.subject->program->source;
  ProgramText& text = *call.answer;
  text.format = ListOf(kProgramFormat);
  if (text.code != nullptr) {
    if (text.size < source.size()) throw Error(TENON_INVALID_ARGUMENT, "the program has no room");
    source.copy(text.code, source.size());
  }
  text.size = source.size();
}

void GetCompiledSizes(CompiledSizesArguments& call) {
  if (call.executable == nullptr) throw Error(TENON_INVALID_ARGUMENT, "the handle is null");
  const TenonExecutableInfo& info = call.executable->program->info();
  CompiledSizes& sizes = call.sizes = {};
  sizes.device.code = info.code_bytes + info.constant_bytes;
  sizes.device.arguments = info.argument_bytes;
  sizes.device.results = info.result_bytes;
  sizes.device.aliased = info.aliased_bytes;
  sizes.device.temporaries = info.temporary_bytes;
  sizes.peak = info.argument_bytes + info.result_bytes - info.aliased_bytes + info.temporary_bytes;
  if (call.header.size < sizeof call + sizeof(CompiledTotals)) return;
  const int64_t allocated = sizes.peak + static_cast<int64_t>(info.constant_bytes);
  *reinterpret_cast<CompiledTotals*>(&call + 1) = {
      .size = sizes.peak + sizes.device.code,
      .allocated = allocated,
      .outliving_the_run = allocated - sizes.device.temporaries,
      .peak_unpadded = sizes.peak};
}

OwnedBytes SerializeExecutable(Executable& executable) {
  const Program& program = *executable.program;
  std::string bytes(kSerializedMagic);
  AppendSized(program.options_proto, bytes);
  AppendSized(program.source, bytes);
  program.Save(bytes);
  return GiveAway(std::move(bytes));
}

void DeserializeExecutable(DeserializeArguments& call) {
  std::string_view bytes = ViewOf(call.bytes);
  if (TakeFront(bytes, kSerializedMagic.size()) != kSerializedMagic) {
    throw Error(TENON_INVALID_ARGUMENT, "the bytes are not an executable that Tenon serialized");
  }
  const std::string_view old_options = TakeSized(bytes);
  const std::string_view source = TakeSized(bytes);
  const std::string_view options =
      call.new_options.count > 0 ? ViewOf(call.new_options) : old_options;
  const bool fits = GiveEqualCode(ParseCompileOptions(options), ParseCompileOptions(old_options));
  call.executable = Load(*call.client, source, options, fits ? bytes : "");
}

}  // namespace tenon::pjrt

// Compiled programs, and what callers may ask about them.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "abi.h"
#include "c_api/tenon.h"
#include "compile_options.h"
#include "custom_calls.h"
#include "interrupts.h"
#include "shape.h"
#include "views.h"

namespace tenon::pjrt {

// The parameters or the results of a program, in the flat arrays that PJRT hands out.
struct PortList {
  PortList(const TenonPort* const* ports, size_t count, int32_t partition_count,
           const Client& client);

  TextList MemoryKinds() const { return {types.size(), kinds.data(), kind_sizes.data()}; }
  CountedList<const Layout*> Layouts() const { return {types.size(), layout_pointers.data()}; }
  // A program of one partition has none, which a null list says.
  TextList Shardings() const {
    return {shardings.size(), sharding_pointers.data(), sharding_sizes.data()};
  }

  std::vector<int32_t> types;
  std::vector<int64_t> dims;
  std::vector<size_t> ranks;
  std::vector<int32_t> kind_numbers;  // Positions in kMemoryKinds.
  std::vector<const char*> kinds;
  std::vector<size_t> kind_sizes;
  std::vector<Layout> layouts;
  std::vector<const Layout*> layout_pointers;
  std::vector<std::string> shardings;
  std::vector<const char*> sharding_pointers;
  std::vector<size_t> sharding_sizes;
};

// Where a program runs in this process.
struct Placement {
  Placement(Client& client, const TenonAssignment* assignment);

  std::vector<Device*> devices;
  std::vector<int32_t> places;
  std::vector<LogicalId> positions;
};

struct Code {
  explicit Code(TenonExecutable* executable)
      : handle(executable), sites(std::make_shared<const CallSites>(executable)) {}

  Owned<TenonExecutable, tenon_executable_destroy> handle;
  std::shared_ptr<const CallSites> sites;
};

class Program {
 public:
  // Compiles StableHLO text or bytecode under a serialized CompileOptionsProto, or else loads
  // `saved`, which is what Save() gave for them.
  Program(Client& client, std::string_view source, std::string_view options_proto,
          std::string_view saved = {});

  // Both append.
  void Save(std::string& bytes) const;
  void Print(std::string& text) const;

  // The code for `target` and the place that it has there. A program for one device is compiled
  // for any other on first use.
  std::pair<const Code*, int32_t> CodeFor(const Device& target);
  const TenonExecutable* code() const { return code_.handle.get(); }
  bool calls_python() const { return code_.sites->calls_python(); }
  const TenonAssignment* assignment() const {
    return tenon_executable_assignment(code_.handle.get());
  }

  const TenonSignature& signature() const {
    return *tenon_executable_signature(code_.handle.get());
  }
  const TenonExecutableInfo& info() const { return *tenon_executable_info(code_.handle.get()); }

  const std::string source;
  const std::string options_proto;
  const CompileOptions options;

 private:
  Code Compile(Client& client, const int32_t* devices, std::string_view saved = {}) const;

  const Code code_;
  std::mutex mutex_;
  std::map<const Device*, Code> code_elsewhere_;

 public:
  const Placement placement;
  const PortList parameters;
  const PortList results;
  const std::vector<NamedValue> costs;
  const std::shared_ptr<Pace> pace = std::make_shared<Pace>();
};

struct Executable {
  std::shared_ptr<Program> program;
};

struct LoadedExecutable {
  std::shared_ptr<Program> program;
  std::atomic<bool> is_deleted = false;
};

void CompileProgram(CompileArguments& call);
void CopyProgramText(Query<Executable, ProgramText*>& call);
void GetCompiledSizes(CompiledSizesArguments& call);

OwnedBytes SerializeExecutable(Executable& executable);
void DeserializeExecutable(DeserializeArguments& call);

}  // namespace tenon::pjrt

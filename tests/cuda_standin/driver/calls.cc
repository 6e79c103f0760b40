// What all entry points share: counting, injected failures, diagnoses and lookup by name.
#include <dlfcn.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "control.h"
#include "driver/state.h"
#include "sibling.h"

namespace cuda_standin {
namespace {

struct Failure {
  std::string function;
  int64_t call;  // The function's count of calls at which it fails; zero for all.
  int code;
};

struct Ledger {
  std::unordered_map<std::string, int64_t> counters;
  std::vector<Failure> failures;
  std::string last_diagnosis;

  Ledger() {
    const char* const setting = std::getenv("CUDA_STANDIN_FAIL");
    std::string text = setting == nullptr ? "" : setting;
    std::ranges::replace_if(text, [](char c) { return c == ':' || c == ','; }, ' ');
    std::istringstream words(text);
    for (Failure failure; words >> failure.function >> failure.call >> failure.code;) {
      failures.push_back(failure);
    }
  }
};

int CountCall(std::string_view versioned_name) {
  const std::string function(versioned_name.substr(0, versioned_name.find("_v")));
  const int64_t call = ++Counter(function);
  for (const Failure& failure : Global<Ledger>().failures) {
    if (failure.function == function && (failure.call == 0 || failure.call == call)) {
      return failure.code;
    }
  }
  return 0;
}

int64_t Count(const std::string& name) {
  if (name == "live_pinned") return std::ssize(Global<Memory>().pinned);
  if (name == "live_streams") return std::ssize(Global<Streams>().live);
  if (name == "live_events") return std::ssize(Global<Events>().live);
  if (name == "live_modules") return std::ssize(Global<Modules>().live);
  if (name == "live_graphs") return std::ssize(Global<Graphs>().live);
  if (name == "live_graph_execs") return std::ssize(Global<GraphExecs>().live);
  if (name != "live_allocations" && name != "live_bytes") return Counter(name);
  int64_t total = 0;
  for (const auto& [address, allocation] : Global<Memory>().device) {
    if (allocation.freed_at || allocation.of_module) continue;
    total += name == "live_bytes" ? static_cast<int64_t>(allocation.bytes) : 1;
  }
  return total;
}

// Appends the counters to the file that CUDA_STANDIN_COUNTERS names.
[[gnu::destructor]] void WriteCounters() {
  const char* const path = std::getenv("CUDA_STANDIN_COUNTERS");
  std::FILE* const file = path == nullptr ? nullptr : std::fopen(path, "a");
  if (file == nullptr) return;
  const std::lock_guard lock(DriverMutex());
  std::set<std::string> names = {"live_allocations", "live_bytes",      "live_pinned",
                                 "live_streams",     "live_events",     "live_modules",
                                 "live_graphs",      "live_graph_execs"};
  for (const auto& [name, count] : Global<Ledger>().counters) names.insert(name);
  for (const std::string& name : names) std::fprintf(file, "%s %ld\n", name.c_str(), Count(name));
  std::fclose(file);
}

struct ResultText {
  std::string name;
  std::string description;
};

const ResultText* TextOf(CUresult code) {
  static const auto* const texts = [] {
    auto* const all = new std::map<int, ResultText>{
#include "result_names.inc"
    };
    for (auto& [number, text] : *all) {
      text.description =
          number == CUDA_SUCCESS ? "no error" : text.name.substr(sizeof("CUDA_ERROR"));
      for (char& c : text.description) c = c == '_' ? ' ' : static_cast<char>(std::tolower(c));
    }
    return all;
  }();
  const auto found = texts->find(code);
  return found == texts->end() ? nullptr : &found->second;
}

// The newest version of a function that a program written for `cuda_version` would get.
void* FindFunction(std::string name, int cuda_version) {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&FindFunction), &self);
  static void* const library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  if (name == "cuGraphInstantiate") name += "WithFlags";
  const bool revised_in_13 = name == "cuCtxSynchronize" || name == "cuCtxGetDevice";
  if (!revised_in_13 || cuda_version >= 13000) {
    for (const char* suffix : {"_v3", "_v2"}) {
      if (void* const function = dlsym(library, (name + suffix).c_str())) return function;
    }
  }
  return name.starts_with("cu") && name.find("_v") == name.npos ? dlsym(library, name.c_str())
                                                                : nullptr;
}

}  // namespace

CUresult CallBody(const char* function, Needs needs, void (*invoke)(const void*),
                  const void* body) {
  const std::lock_guard lock(DriverMutex());
  if (const int code = CountCall(function)) return static_cast<CUresult>(code);
  try {
    Require(!in_host_function, CUDA_ERROR_NOT_PERMITTED, "called from a host function");
    Require(needs == Needs::kNothing || !Global<Machine>().contexts.empty(),
            CUDA_ERROR_NOT_INITIALIZED, "called before cuInit");
    invoke(body);
    return CUDA_SUCCESS;
  } catch (const Error& error) {
    Report(function, error);
    return error.code;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

void Report(const std::string& function, const Error& error) {
  if (error.message.empty()) return;
  Global<Ledger>().last_diagnosis = function + ": " + error.message;
  std::fprintf(stderr, "CUDA stand-in: %s\n", Global<Ledger>().last_diagnosis.c_str());
}

int64_t& Counter(const std::string& name) { return Global<Ledger>().counters[name]; }

int64_t Setting(const char* variable, int64_t otherwise) {
  const char* const text = std::getenv(variable);
  return text == nullptr ? otherwise : std::strtoll(text, nullptr, 10);
}

uintptr_t NewHandle() {
  static uintptr_t last = uintptr_t{0x7E} << 56;
  return last += 16;
}

int NoteCall(const char* function) {
  const std::lock_guard lock(DriverMutex());
  return CountCall(function);
}

void Diagnose(const char* function, const std::string& message) {
  const std::lock_guard lock(DriverMutex());
  Report(function, {CUDA_SUCCESS, message});
}

}  // namespace cuda_standin

using namespace cuda_standin;

void cudaStandinFailCall(const char* function, int64_t nth, int code) {
  const std::lock_guard lock(DriverMutex());
  Global<Ledger>().failures.push_back({function, nth == 0 ? 0 : Counter(function) + nth, code});
}

void cudaStandinClearFailures() {
  const std::lock_guard lock(DriverMutex());
  Global<Ledger>().failures.clear();
}

int64_t cudaStandinCount(const char* name) {
  const std::lock_guard lock(DriverMutex());
  return Count(name);
}

const char* cudaStandinLastDiagnosis() {
  const std::lock_guard lock(DriverMutex());
  thread_local std::string copy;
  copy = Global<Ledger>().last_diagnosis;
  return copy.c_str();
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  const ResultText* const text = TextOf(error);
  *name = text == nullptr ? nullptr : text->name.c_str();
  return text == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** description) {
  const ResultText* const text = TextOf(error);
  *description = text == nullptr ? nullptr : text->description.c_str();
  return text == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* symbol, void** function, int cuda_version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status) {
  return Call(
      __func__,
      [&] {
        RequireValue(symbol != nullptr, "null name");
        RequireValue(cuda_version <= Setting("CUDA_STANDIN_VERSION", CUDA_VERSION),
                     "the version is newer than the driver's");
        Require(flags != CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, CUDA_ERROR_NOT_SUPPORTED,
                "the stand-in has no per-thread default streams");
        Deref(function) = FindFunction(symbol, cuda_version);
        if (status == nullptr) return;
        *status = *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS
                                       : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
      },
      Needs::kNothing);
}

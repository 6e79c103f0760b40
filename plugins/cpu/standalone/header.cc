#include "cpu/standalone/header.h"

#include <span>

#include "cpu/standalone/embedded.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

TENON_EMBED(kSharedHeader, SOURCES "/shared.h");

namespace tenon::plugin::cpu {
namespace {

using Ports = std::span<const TenonStandalonePort>;

constexpr char kHeader[] =
    R"(/* The interface of lib{0}.a, which Tenon {1} compiled for the CPU {2}.
 * Link with -l{0} -lm -pthread. C99 or C++. */
#ifndef TENON_AOT_{0}_H_
#define TENON_AOT_{0}_H_

{3}
{4}
{5}
#define {0}_SCRATCH_ALIGNMENT {6}
/* For a pool of so many threads, or 1 for none. A multiple of the alignment. */
#define {0}_SCRATCH_BYTES(threads) ((size_t){7} + (size_t)(threads) * {8})

/* Runs the program, and returns null or else a lasting message that says why it could not.
 *
 * `arguments` and `results` have a buffer for each array above; an empty array's may be null.
 * Results and `scratch` must overlap nothing else, except that a result may have the very buffer of
 * its donor. `scratch` need not be initialised or kept. `pool` may be null.
 * Threads may run the program at once, each with its own results and scratch memory. */
#ifdef __cplusplus
extern "C"
#endif
const char* {0}_run(const void* const* arguments, void* const* results,
    void* scratch, size_t scratch_bytes, TenonPool* pool);

#endif
)";

// Users' text appears only in these. A question mark could begin a trigraph.
std::string StringLiteral(llvm::StringRef text) {
  std::string literal;
  llvm::raw_string_ostream out(literal);
  out << '"';
  for (const unsigned char c : text.bytes()) {
    if (llvm::isPrint(c) && c != '"' && c != '\\' && c != '?') {
      out << c;
    } else {
      out << llvm::format("\\%03o", c);
    }
  }
  out << '"';
  return literal;
}

// One table holds each port's sizes and then its layout. C has no empty arrays, hence the last 0.
void WriteAxes(Ports ports, llvm::raw_ostream& out) {
  out << "  static const int64_t axes[] = {\n";
  for (const TenonStandalonePort& port : ports) {
    if (port.rank == 0) continue;
    out << "     ";
    for (const int64_t* list : {port.dims, port.minor_to_major}) {
      for (const int64_t value : std::span(list, port.rank)) out << ' ' << value << ',';
    }
    out << '\n';
  }
  out << "      0};\n";
}

void WriteTable(Ports ports, llvm::raw_ostream& out) {
  WriteAxes(ports, out);
  out << "  static const TenonArrayInfo arrays[] = {\n";
  int64_t first = 0;
  for (const TenonStandalonePort& port : ports) {
    out << "      {"
        << llvm::formatv(R"({0}, "{1}", {2}, axes + {3}, axes + {4}, {5}, {6}, {7})",
                         StringLiteral(port.name), port.type, port.rank, first, first + port.rank,
                         port.bytes, port.alignment, port.donor)
        << "},\n";
    first += 2 * port.rank;
  }
  out << "  };\n  return arrays;\n";
}

// `kind` is "argument" or "result".
std::string Describe(llvm::StringRef name, llvm::StringRef kind, Ports ports) {
  std::string text;
  llvm::raw_string_ostream out(text);
  const std::string prefix = name.str() + "_" + kind.upper();
  out << "#define " << prefix << "_COUNT " << ports.size() << '\n';
  for (size_t i = 0; i < ports.size(); ++i) {
    out << "#define " << prefix << i << "_BYTES " << ports[i].bytes << " /* " << ports[i].type
        << '[';
    llvm::interleaveComma(std::span(ports[i].dims, ports[i].rank), out);
    out << "] */\n";
  }
  out << "\nstatic inline const TenonArrayInfo* " << name << '_' << kind << "s(void) {\n";
  if (ports.empty()) {
    out << "  return NULL;\n";
  } else {
    WriteTable(ports, out);
  }
  out << "}\n";
  return text;
}

}  // namespace

std::string WriteHeader(const TenonStandaloneProgram& program, const std::string& cpu,
                        const ScratchLayout& scratch) {
  const Ports ports(program.ports, program.parameter_count + program.result_count);
  return llvm::formatv(kHeader, program.name, TENON_VERSION, cpu, llvm::StringRef(kSharedHeader),
                       Describe(program.name, "argument", ports.first(program.parameter_count)),
                       Describe(program.name, "result", ports.last(program.result_count)),
                       int{kScratchAlignment}, scratch.fixed_bytes, scratch.bytes_per_thread);
}

}  // namespace tenon::plugin::cpu

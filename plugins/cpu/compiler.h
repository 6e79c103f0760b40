// Compiles a module to object files, on all threads.
#pragma once

#include "c_api/tenon_plugin.h"
#include "cpu/object_files.h"
#include "cpu/target.h"

namespace tenon::plugin::cpu {

// Symbols are hidden, and begin with the name `library`. Appends the listings "ll" and "s" to
// `output` if it wants any.
ObjectFiles CompileToObjects(const TenonHost& host, const Processor& target,
                             const TenonModule& module, const std::string& library,
                             const TenonCompileOutput& output);

// Appends the serialised files to `output`. LLVM gets only what the plugin's own generator
// declines, if that may be used.
void Compile(const TenonHost& host, const Processor& target, const TenonModule& module,
             bool may_generate_directly, const TenonCompileOutput& output);

}  // namespace tenon::plugin::cpu

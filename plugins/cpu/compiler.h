// Compiles a module to object files, on all threads.
#pragma once

#include "c_api/tenon_plugin.h"
#include "cpu/image.h"
#include "cpu/target.h"

namespace tenon::plugin::cpu {

// Symbols are hidden, and begin with the name `library`. Appends the listings "ll" and "s" to
// `output` if it wants any.
Image CompileToImage(const TenonHost& host, const Target& target, const TenonModule& module,
                     const std::string& library, const TenonCompileOutput& output);

// Does that, and appends the serialised image too.
void Compile(const TenonHost& host, const Target& target, const TenonModule& module,
             const TenonCompileOutput& output);

}  // namespace tenon::plugin::cpu

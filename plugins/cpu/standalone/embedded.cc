#include "cpu/standalone/embedded.h"

// Defines name_begin and name_end around the bytes of a file.
#define EMBED(name, path)                                                                \
  asm(".pushsection .rodata\n.balign 16\n" #name "_begin:\n.incbin \"" path "\"\n" #name \
      "_end:\n.popsection");                                                             \
  extern "C" __attribute__((visibility("hidden"))) const char name##_begin[], name##_end[]

EMBED(shared_header, SOURCES "/shared.h");
EMBED(pool_object, OBJECTS "/shared_pool.o");
EMBED(walker_object, OBJECTS "/run.o");

namespace tenon::plugin::cpu {

std::string_view SharedHeader() { return {shared_header_begin, shared_header_end}; }
std::string_view PoolObject() { return {pool_object_begin, pool_object_end}; }
std::string_view WalkerObject() { return {walker_object_begin, walker_object_end}; }
std::string_view WalkerSymbol() { return TENON_WALKER; }

}  // namespace tenon::plugin::cpu

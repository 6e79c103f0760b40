// Carries the files that are the same in every standalone library.
#pragma once

#include <string_view>

// Defines a std::string_view of the bytes of a file.
#define TENON_EMBED(name, path)                                                             \
  asm(".pushsection .rodata\n.balign 16\n" #name "_begin:\n.incbin \"" path "\"\n" #name    \
      "_end:\n.popsection");                                                                \
  extern "C" __attribute__((visibility("hidden"))) const char name##_begin[], name##_end[]; \
  static const std::string_view name(name##_begin, name##_end)

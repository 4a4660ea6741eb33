#pragma once

#include <string_view>

namespace cuarch {

// The text of `data/<name>`, compiled into the program by cmake/dev/embed.cmake.
std::string_view embedded(std::string_view name);

}  // namespace cuarch

// Holds a file that the build has made in CUARCH_STAND_INS, from `symbol_begin` to `symbol_end`.
#define CUARCH_INCLUDE_FILE(symbol, name)                                                             \
  asm(".pushsection .rodata\n" #symbol "_begin:\n.incbin \"" CUARCH_STAND_INS "/" name "\"\n" #symbol \
      "_end:\n.popsection");                                                                          \
  extern "C" [[gnu::visibility("hidden")]] const char symbol##_begin[], symbol##_end[]

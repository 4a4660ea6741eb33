// What gcc, nvcc's front end and ptxas print for an error:
//
//   k.cu:3:10: error: ...     k.cu(3): error: ...     ptxas k.ptx, line 9; error   : ...
#pragma once

#include "base/text.h"

namespace cuarch::compile {

struct Diagnostic {
  std::string file;  // empty if it names no place in a source
  int line_number = 0;
  std::string words;  // what it says, without the place
  std::string line;   // with the place, where that tells something
  Strings context;    // the lines that follow it: the code, and where a template was instantiated
};

// Later ones mostly follow from it.
Diagnostic first_diagnostic(const std::string& output);

// The header that the compiler did not find. Empty if it stopped for another cause.
std::string missing_header(const std::string& output);
// The same, if it is one that a whole toolkit has.
std::string lacked_header(const std::string& output);

}  // namespace cuarch::compile

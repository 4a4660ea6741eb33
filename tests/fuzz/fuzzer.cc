// The libFuzzer program. It is linked once, and takes its target from the name that it is called by.

#include "fuzz/targets.h"

namespace {
const cuarch::fuzz::Target* chosen = nullptr;
}

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** argv) {
  const std::string_view program = (*argv)[0];
  chosen = &cuarch::fuzz::target_named(program.substr(program.rfind('_') + 1));
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}

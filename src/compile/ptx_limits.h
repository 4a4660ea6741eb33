// ptxas checks instructions as it reads them, which is quick. It checks sizes and calls only as it assembles,
// which takes as long as the compiler. So that is spared unless the PTX comes near a limit.
#pragma once

#include <string_view>

namespace cuarch::compile {

// Whether a kernel may have too much static shared memory, the constants may not fit, or a function is
// called that has no body. It errs towards yes.
bool needs_assembling(std::string_view ptx, bool is_linked_later);

}  // namespace cuarch::compile

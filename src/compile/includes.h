// What a source depends on, found without a compiler. It follows every `#include`, whatever `#if` it stands
// under, to every file that it could mean. So a new header that hides another changes the answer too.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "compile/unit.h"

namespace cuarch::compile {

struct Closure {
  std::string digest;  // of the command, and of those files
  std::set<std::string> files;
  bool is_open = false;  // one of the project's own has an `#include` of a macro
};

// Each file is read once. Several threads may use it.
class IncludeScanner {
 public:
  Closure closure_of(const SourceUnit& unit);
  // Empty for a file that is not there.
  std::string digest_of(const std::string& file, const Places& places);

 private:
  struct Scanned {
    std::string digest;
    Strings includes;
    bool has_computed_include = false;
  };

  const Scanned& scan(const std::string& file, const Places& places);
  const Strings& found_in(const std::vector<fs::path>& folders, std::map<std::string, Strings>& known,
                          const std::string& name);

  std::mutex mutex_;
  std::map<std::string, Scanned> scanned_;
  std::map<std::vector<fs::path>, std::map<std::string, Strings>>
      found_;  // by the folders, and then the name
};

}  // namespace cuarch::compile

// The folder in which one build is traced, and what the tracer and its stand-ins tell each other through it.
//
// The stand-ins are this very program: nvcc, gcc and the like are two-line scripts that run
// `cuarch --stand-in ROLE FOLDER ...`. Each call reads the settings, and leaves a file that records it.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "base/location.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/version.h"
#include "cuda/facts.h"
#include "host/write_rules.h"
#include "trace/preload/variables.h"
#include "trace/real_toolkit.h"

namespace cuarch::trace {

inline constexpr std::string_view kStandInFlag = "--stand-in";
inline constexpr size_t kLargestSource = size_t{1} << 30;

struct Settings {
  Version nvcc;            // its whole version
  SourceText facts;        // the user's additions to the facts, if any
  fs::path host_compiler;  // a real C++ compiler
  WriteRules rules;
  // A source that the build made may be a trial, which must get nvcc's true answer, or part of the build,
  // which must not stop it. It counts as a trial, unless the build has failed that way once.
  bool trusts_made_sources = false;
  Strings known_trials;  // sources that are trials all the same
  RealToolkit real;

  std::shared_ptr<const Facts> read_facts() const;
};

struct Call {
  enum class Kind {
    compile,              // nvcc, on a source of the build
    made_source,          // nvcc, on a source that the build made: a trial or not
    refused_made_source,  // the same, and it was refused
    refused_step,         // nvcc, on objects or a host source, with words that it refuses
    small_program,        // a made source that looks like a trial, and was built as one
    refused_trial,        // nvcc, on what can only be a trial
    compiler_check,       // CMake's own test of nvcc
    guessed_trial,        // a trial whose code the host compiler can't judge
    host_compile,
    link,
    program_not_run,  // the build ran a program of its own that has CUDA code
    clang,            // as a CUDA compiler
    real_nvcc,
    denied_write,  // of its `output`
  };

  Kind kind = Kind::compile;
  std::string id;  // the object of a compilation holds it: see outputs.h
  fs::path directory;
  std::string compiler;  // empty for nvcc
  Strings arguments;
  Strings inputs;  // absolute
  fs::path output;
  bool is_shared = false;  // of a link
  Strings prepended;       // NVCC_PREPEND_FLAGS and NVCC_APPEND_FLAGS, which `arguments` holds too
  Strings appended;
  Strings variables;  // those that tell a compiler where its headers are
  // What a link takes: the ids of objects, by themselves and in archives, and files with GPU code in them.
  Strings objects;
  Strings members;
  Strings unseen;
  Strings linker_flags;  // as the host compiler spells them
};

class Workspace {
 public:
  explicit Workspace(fs::path folder) : folder_(std::move(folder)) {}

  const fs::path& folder() const { return folder_; }
  fs::path tree() const { return folder_ / "tree"; }  // the copy of the project
  fs::path toolkit() const { return folder_ / "cuda"; }
  fs::path shims() const { return folder_ / "shims"; }  // of host compilers and compiler caches
  fs::path temporary() const { return folder_ / "tmp"; }
  fs::path python() const { return folder_ / "python"; }
  fs::path cmake() const { return folder_ / "cmake"; }
  fs::path plain_headers() const {
    return folder_ / "plain";
  }  // the stand-in runtime, also beside a real one
  fs::path deleted() const { return folder_ / "deleted"; }  // sources that the build has removed
  fs::path text_of(const Call& call) const {
    return folder_ / "texts" / call.id;
  }  // as its made source was then
  fs::path empty_object() const { return folder_ / "empty.o"; }
  fs::path empty_library() const { return folder_ / "empty.so"; }

  void save(const Settings& settings) const;
  Settings settings() const;

  std::string record(Call call) const;  // returns its id
  std::vector<Call> calls() const;      // the oldest first

  // Stand-ins ask before each write, since not every kernel would stop them. Records a denial, and throws
  // InputError.
  void require_writable(const fs::path& file) const;

  // Whether a file was written since the settings were, and so by the build.
  bool is_made_by_build(const fs::path& file) const;

  // Those with one of these names or endings, sorted. The trials of CMake and Meson are left out.
  std::vector<fs::path> made_files(const Strings& names) const;

  // The words that start this program as a stand-in.
  Strings stand_in_command(const std::string& role) const;

 private:
  fs::path folder_;
};

// Where CMake, Meson and Autoconf make theirs.
bool is_place_of_trials(std::string_view path);

// Unlike write_file(), this does not wait for the disk: a trace writes thousands of files, and keeps none.
void write_scratch(const fs::path& path, std::string_view content);
// An executable shell script.
void write_script(const fs::path& path, const std::string& lines);

}  // namespace cuarch::trace

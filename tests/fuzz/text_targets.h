// The parsers of text, as fuzz targets. targets.h lists them.
#pragma once

#include <fstream>

#include "base/bytes.h"
#include "base/error.h"
#include "base/files.h"
#include "base/quote.h"
#include "base/secrets.h"
#include "compile/diagnostics.h"
#include "compile/nvcc_steps.h"
#include "compile/program_text.h"
#include "compile/ptx_limits.h"
#include "cuda/arch_list.h"
#include "cuda/cuda_range.h"
#include "cuda/gpu_name.h"
#include "cuda/nvcc_command.h"
#include "doctor/log/diagnosis.h"
#include "host/fleet.h"
#include "lock/lock.h"
#include "manifest/manifest.h"
#include "packaging/package_version.h"
#include "packaging/requirements_file.h"
#include "packaging/wheel_name.h"
#include "release/matrix/text_template.h"
#include "run/failure.h"
#include "trace/compile_commands.h"
#include "trace/host_command.h"
#include "trace/stop_words.h"

namespace cuarch::fuzz {

// For a reader that takes only a path.
inline fs::path as_file(Bytes bytes) {
  static const TempDir folder;
  const fs::path path = folder.path() / "input";
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

inline void manifest(Bytes bytes) { planning_fingerprint(parse_manifest("cuarch.toml", std::string(bytes))); }

inline void lock_file(Bytes bytes) {
  const Facts& facts = Facts::builtin();
  format_lock(facts, parse_lock(facts, "cuarch.lock", std::string(bytes)));
}

// What people type or paste. The first letter chooses the parser.
inline void typed_words(Bytes bytes) {
  const Facts& facts = Facts::builtin();
  const std::string text(bytes.substr(std::min<size_t>(1, bytes.size())));
  without_secrets(text);
  switch (bytes.empty() ? ' ' : bytes.front()) {
    case 'c':
      CudaRange::parse(text);
      break;
    case 'd':
      Driver::parse(facts, text);
      break;
    case 'f':
      parse_fleet(facts, {"fleet", text});
      break;
    case 'g':
      parse_gpu(facts, text);
      break;
    case 'r':
      std::ranges::for_each(RequirementsFile::parse("requirements.txt", text).requirements, pinned_cuda);
      break;
    case 't':
      TextTemplate::parse(text, {"cuda", "variant"});
      break;
    case 'v':
      parse_package_version(text);
      break;
    case 'w':
      WheelName::parse(text);
      break;
    default:
      parse_arch_list(facts, text);
  }
}

// A compile database, or one command line.
inline void commands(Bytes bytes) {
  const Facts& facts = Facts::builtin();
  std::vector<Strings> lines;
  if (bytes.starts_with('[')) {
    for (const Compilation& compilation : read_compile_commands(as_file(bytes))) {
      lines.push_back(compilation.arguments);
    }
  } else {
    lines.push_back(shell_split(bytes));
  }
  for (const Strings& words : lines) {
    read_nvcc_command(facts, facts.toolkits().front(), words);
    read_nvcc_command(facts, facts.toolkits().back(), words);
    trace::read_host_command(words);
  }
}

inline void log_file(Bytes bytes) { diagnose_log(Facts::builtin(), as_file(bytes), {}).findings(); }

// What a compiler, a build or a user's program prints.
inline void program_output(Bytes bytes) {
  const std::string text(bytes);
  compile::first_diagnostic(text);
  compile::lacked_header(text);
  compile::read_nvcc_steps(text);
  trace::cause_in(text);
  trace::error_in(text);
  run::essence_of(run::failure_in(text, 1).error, {"H100"});
  run::parse_place(text);
}

// Preprocessed C++, or PTX.
inline void program_text(Bytes bytes) {
  const compile::Places places{.project = "/p", .top = "/p", .temporary = "/t", .toolkit = {"/cuda"}};
  const compile::SourceUnit unit{.directory = "/p", .places = std::make_shared<compile::Places>(places)};
  const compile::ProgramText text(std::string(bytes), unit);
  text.signature();
  text.foreign_names();
  text.may_define("kernel");
  compile::needs_assembling(bytes, false);
}

}  // namespace cuarch::fuzz

#include "cli/trace/compile_flags.h"

#include <fmt/core.h>

#include "base/parallel.h"
#include "cli/render/report.h"

namespace cuarch::cli {

std::vector<Flag> with_compile_flags(std::vector<Flag> own) {
  append(own,
         {toggle("--install",
                 "Fetch what --compile lacks: a toolkit, its libraries' headers, or a host compiler"),
          {"--nvcc", "PATH", "An nvcc for --compile, besides the usual install places", Arity::repeated},
          {"--jobs,-j", "N", "Compilers at once (default: one for each core, as far as the memory goes)"}});
  return own;
}

std::optional<CompileOptions> compile_options(const Args& args) {
  for (const char* flag : {"--nvcc", "--install", "--flags", "--jobs"}) {
    if (args.has(flag) && !args.has("--compile")) {
      throw InputError(fmt::format("`{}` is only for `--compile`", flag), "add `--compile`");
    }
  }
  if (!args.has("--compile")) {
    return std::nullopt;
  }
  const auto jobs = parse_int(args.value("--jobs").value_or(std::to_string(core_count())));
  if (jobs.value_or(0) < 1) {
    throw InputError(fmt::format("`--jobs {}` is not a count", *args.value("--jobs")), "give 1 or more");
  }
  return CompileOptions{.nvccs = args.values("--nvcc"),
                        .install = args.has("--install"),
                        .jobs = static_cast<unsigned>(*jobs),
                        .progress = show_progress,
                        .tell = show_line};
}

}  // namespace cuarch::cli

// The files that a stand-in leaves. They are empty but well-formed, since builds go on to archive, strip and
// install them. After its last byte, an object has the id of the call that made it. That is still there when
// it has been moved or archived, so a link can tell what it is given.
#pragma once

#include <optional>

#include "trace/stand_in/stand_in.h"

namespace cuarch::trace {

inline constexpr std::string_view kEmptyArchive = "!<arch>\n";

// Makes the workspace's empty object and library with a real compiler. Throws InputError.
void make_empty_binaries(const Workspace& workspace, const fs::path& compiler);

// These write only where the build may.
void write_output(const Workspace& workspace, const fs::path& output, std::string_view content);
void write_object(const Workspace& workspace, const fs::path& output, const Strings& ids = {});
void write_archive(const Workspace& workspace, const fs::path& output, const Strings& ids);

// Whether a real compiler has put GPU code into a file. What the stand-ins write has none.
bool holds_gpu_code(const fs::path& file);

// Fills in `objects`, `members` and `unseen`. `flags` may name libraries, and folders to find them in.
void look_into_inputs(Call& link, const Strings& flags);

// A rule for make that has the source as its only prerequisite.
std::string dependency_rule(const std::string& target, const std::string& source);

// Records the link, and writes a library with nothing in it, or a program that calls act_as_program().
// `linker_flags` are the host compiler's, each with its value.
Reply write_linked(const Workspace& workspace, Call link, const Strings& linker_flags);

// Runs a real compiler, and passes on what it says.
Reply run_compiler(const Strings& command, const fs::path& directory = {}, const Strings& variables = {});

}  // namespace cuarch::trace

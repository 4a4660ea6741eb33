#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace cuarch {

namespace fs = std::filesystem;

inline constexpr size_t kMaxTextBytes = size_t{16} << 20;

// These throw InputError with the path and the system's reason.

// The bytes of a file, refusing one of more than `limit`.
std::string read_file(const fs::path& path, size_t limit = kMaxTextBytes);
// The same as UTF-8 with `\n` line ends, however it was saved: BOM, UTF-16, CRLF.
std::string read_text(const fs::path& path, size_t limit = kMaxTextBytes);
// What read_text makes of bytes. `name` is for messages.
std::string decode_text(std::string bytes, std::string_view name);

// Replaces the file in one step, so that a reader sees the old or the new, never a part. Keeps its
// permissions, follows a symbolic link and creates missing folders. A file that already holds `content`
// is left untouched, and false is returned.
bool write_file(const fs::path& path, std::string_view content);

// Relative to `root`, also where one of the two is reached through a symbolic link.
std::string relative_source(const fs::path& source, const fs::path& root);
// The path as a user would type it: relative, where it lies in or just above the current folder.
std::string display_path(const fs::path& path);

// TMPDIR, or the system's.
fs::path temporary_folder();

// A fresh folder, removed with everything in it at the end of the scope.
class TempDir {
 public:
  TempDir();
  // Its name is `start` and six random letters.
  explicit TempDir(const fs::path& start);
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace cuarch

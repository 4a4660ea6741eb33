#include "base/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/encoding.h"
#include "base/error.h"
#include "base/text.h"

namespace cuarch {
namespace {

using File = std::unique_ptr<FILE, decltype([](FILE* file) { std::fclose(file); })>;

[[noreturn]] void fail(std::string_view verb, const fs::path& path, int error) {
  throw InputError(fmt::format("cannot {} {}: {}", verb, path.string(), std::strerror(error)),
                   error == ENOENT ? "check the path" : "check the path, its permissions and the free space");
}

std::string from_utf16(std::string_view bytes, std::string_view name) {
  Utf16Decoder decoder(name);
  std::string text;
  decoder.decode(bytes, text);
  decoder.require_valid();
  return text;
}

}  // namespace

std::string read_file(const fs::path& path, size_t limit) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) {
    fail("read", path, errno);
  }
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (const size_t got = std::fread(block.data(), 1, block.size(), file.get())) {
    bytes.append(block.data(), got);
    if (bytes.size() > limit) {
      throw InputError(
          fmt::format("{} is larger than the limit of {} bytes", path.string(), with_commas(limit)),
          "check that this is the right file");
    }
  }
  if (std::ferror(file.get()) != 0) {
    fail("read", path, errno);
  }
  return bytes;
}

std::string decode_text(std::string bytes, std::string_view name) {
  if (has_utf16_bom(bytes)) {
    bytes = from_utf16(bytes, name);
  }
  bytes.erase(0, bytes.size() - without_utf8_bom(bytes).size());
  if (bytes.find('\0') != std::string::npos) {
    throw InputError(fmt::format("{} is not UTF-8 text: it holds NUL bytes", name),
                     "check that this is the right file, and save it as UTF-8");
  }
  return contains(bytes, "\r") ? replace_all(replace_all(bytes, "\r\n", "\n"), "\r", "\n") : bytes;
}

std::string read_text(const fs::path& path, size_t limit) {
  return decode_text(read_file(path, limit), path.string());
}

bool write_file(const fs::path& path, std::string_view content) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  if (error) {
    fail("write", path, error.value());
  }
  struct stat old{};
  const bool exists = stat(target.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    throw InputError(fmt::format("cannot write {}: it is not a regular file", path.string()), "name a file");
  }
  if (exists && static_cast<size_t>(old.st_size) == content.size() &&
      read_file(target, content.size()) == content) {
    return false;
  }
  fs::create_directories(target.parent_path(), error);
  if (error) {
    fail("write", path, error.value());
  }

  static std::atomic<unsigned> serial;
  const fs::path draft = target.parent_path() / fmt::format(".cuarch-{}-{}.tmp", getpid(), serial++);
  const File file(std::fopen(draft.c_str(), "wbxe"));
  if (!file) {
    fail("write", path, errno);
  }
  const bool done = std::fwrite(content.data(), 1, content.size(), file.get()) == content.size() &&
                    std::fflush(file.get()) == 0 &&
                    (!exists || fchmod(fileno(file.get()), old.st_mode & 07777) == 0) &&
                    fsync(fileno(file.get())) == 0 && std::rename(draft.c_str(), target.c_str()) == 0;
  if (!done) {
    const int cause = errno;
    unlink(draft.c_str());
    fail("write", path, cause);
  }
  return true;
}

std::string relative_source(const fs::path& source, const fs::path& root) {
  const fs::path direct = source.lexically_relative(root);
  if (!direct.string().starts_with("../")) {
    return direct.string();
  }
  return (fs::weakly_canonical(source.parent_path()) / source.filename())
      .lexically_relative(fs::weakly_canonical(root))
      .string();
}

std::string display_path(const fs::path& path) {
  std::error_code error;
  const std::string relative = path.lexically_relative(fs::current_path(error)).string();
  return relative.empty() || relative.size() >= path.string().size() ? path.string() : relative;
}

fs::path temporary_folder() {
  std::error_code error;
  fs::path parent = fs::temp_directory_path(error);
  if (error) {
    fail("use", "$TMPDIR", error.value());
  }
  return parent;
}

TempDir::TempDir() : TempDir(temporary_folder() / "cuarch-") {}

TempDir::TempDir(const fs::path& start) {
  std::string pattern = start.string() + "XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    fail("create", pattern, errno);
  }
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace cuarch

#pragma once

#include <cstdio>
#include <string>

namespace cuarch {

// A log as UTF-8, a block at a time. read_text() would hold all of it, and refuses what real logs have:
// stray NUL bytes, UTF-16 without a byte-order mark, and UTF-16 that PowerShell appended to UTF-8.
class LogStream {
 public:
  // `-` is standard input. Throws InputError, as append_to() does.
  explicit LogStream(const std::string& path);
  ~LogStream();
  LogStream(const LogStream&) = delete;
  LogStream& operator=(const LogStream&) = delete;

  // Returns false at the end.
  bool append_to(std::string& text);

 private:
  enum class Encoding { undecided, utf8, utf16le, utf16be };

  void decide_encoding(std::string_view start);
  void append_utf16(std::string_view bytes, std::string& text) const;

  std::string name_;
  FILE* file_;
  Encoding encoding_ = Encoding::undecided;
  std::string block_;
};

}  // namespace cuarch

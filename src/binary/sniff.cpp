#include "binary/sniff.h"

#include <elf.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/encoding.h"
#include "base/text.h"
#include "binary/gpu/cubin.h"
#include "binary/gpu/fatbin.h"
#include "binary/gpu/ptx.h"

namespace cuarch::binary {
namespace {

using namespace std::string_view_literals;

bool is_elf64(Bytes start) {
  // A stump too short to say is taken as ELF, and then refused as truncated.
  return start.starts_with(ELFMAG "\2\1") || (start.starts_with(ELFMAG) && start.size() < EI_NIDENT);
}

bool is_pe(Bytes start) {
  if (!start.starts_with("MZ") || start.size() < 64) {
    return false;
  }
  const uint32_t header = load<uint32_t>(start, 60);
  return fits(start.size(), header, 4) && start.substr(header, 4) == "PE\0\0"sv;
}

// An object file of MSVC has no magic number: only a machine, and no optional header.
bool is_coff(Bytes start, std::string_view name) {
  if (start.size() < 20 || !(name.ends_with(".obj") || name.ends_with(".o"))) {
    return false;
  }
  const bool known_machine = start.starts_with("\x64\x86") || start.starts_with("\x64\xAA");
  return (known_machine && load<uint16_t>(start, 16) == 0) || start.starts_with("\0\0\xFF\xFF\2\0"sv);
}

bool is_text(Bytes start) { return start.find('\0') == Bytes::npos; }

struct ForeignFormat {
  Bytes magic;
  std::string_view description;
  std::string_view opener;
  bool holds_one_file = false;
};

constexpr ForeignFormat kForeignFormats[] = {
    {.magic = "7z\xBC\xAF\x27\x1C", .description = "a 7z archive", .opener = "7z x"},
    {.magic = "Rar!\x1A\x07", .description = "a RAR archive", .opener = "unrar x"},
    {.magic = "hsqs", .description = "a SquashFS image", .opener = "unsquashfs"},
    {.magic = "\xED\xAB\xEE\xDB", .description = "an RPM package", .opener = "bsdtar -xf"},
    {.magic = "MSCF\0\0\0\0"sv, .description = "a Windows cabinet", .opener = "cabextract"},
    {.magic = "07070100", .description = "a cpio archive", .opener = "bsdtar -xf"},
    {.magic = "#!/usr/bin/env run-singularity",
     .description = "an Apptainer image",
     .opener = "apptainer build --sandbox"},
    {.magic = "\x04\x22\x4D\x18", .description = "LZ4 data", .opener = "lz4 -d", .holds_one_file = true},
    {.magic = "\x02\x21\x4C\x18", .description = "LZ4 data", .opener = "lz4 -d", .holds_one_file = true},
    {.magic = "]\0\0"sv, .description = "LZMA data", .opener = "lzma -d", .holds_one_file = true},
    {.magic = "LZIP\1", .description = "lzip data", .opener = "lzip -d", .holds_one_file = true},
    {.magic = "\x89LZO", .description = "lzop data", .opener = "lzop -d", .holds_one_file = true},
    {.magic = "\x1F\x9D", .description = "data from `compress`", .opener = "gzip -d", .holds_one_file = true},
};

const ForeignFormat* foreign_format(Bytes start) {
  const auto* format = std::ranges::find_if(
      kForeignFormats, [&](const ForeignFormat& each) { return start.starts_with(each.magic); });
  return format == std::end(kForeignFormats) ? nullptr : format;
}

bool has_ending(std::string_view name, std::initializer_list<std::string_view> endings) {
  std::string base = lower(name.substr(name.rfind('/') + 1));
  if (base.starts_with("._")) {
    return false;  // what macOS adds to an archive for each file
  }
  if (contains(base, ".so.")) {
    base.erase(base.find_last_not_of("0123456789.") + 1);
  }
  return std::ranges::any_of(endings, [&](std::string_view ending) { return base.ends_with(ending); });
}

}  // namespace

Content sniff(Bytes start, std::string_view name) {
  if (is_elf64(start)) {
    const bool is_for_gpu = start.size() >= 20 && load<uint16_t>(start, 18) == kCudaMachine;
    return is_for_gpu ? Content::cubin : Content::elf;
  }
  if (start.starts_with(kContainerMagic.substr(0, 4))) {
    return Content::fatbin;
  }
  if (start.size() >= 262 && start.substr(257, 5) == "ustar" && !is_text(start)) {
    return Content::tar;
  }
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) {
    return Content::zip;
  }
  if (start.starts_with("!<arch>\ndebian-binary")) {
    return Content::deb;
  }
  if (start.starts_with("!<arch>\n")) {
    return Content::ar;
  }
  if (start.starts_with("\x1F\x8B\x08")) {
    return Content::gzip;
  }
  // The second is a skippable frame, with which pzstd starts.
  if (start.starts_with("\x28\xB5\x2F\xFD") || start.starts_with("P*M\x18")) {
    return Content::zstd;
  }
  if (start.starts_with("\3757zXZ")) {
    return Content::bzip2_or_xz;
  }
  if (start.starts_with("BZh") && start.size() >= 10 && start.substr(4, 6) == "1AY&SY") {
    return Content::bzip2_or_xz;
  }
  if (is_pe(start)) {
    return Content::pe;
  }
  if (is_coff(start, name)) {
    return Content::coff;
  }
  return starts_like_ptx(start, lower(name).ends_with(".ptx")) ? Content::ptx : Content::unknown;
}

bool may_be_text(Bytes start) {
  if (has_utf16_bom(start)) {
    return true;
  }
  if (foreign_format(start) != nullptr || start.starts_with(ELFMAG) || start.starts_with("\x89PNG") ||
      start.starts_with("\xFF\xD8\xFF")) {
    return false;
  }
  // Some compressions have no magic number. A tenth of their bytes are control characters that no terminal
  // has a use for.
  constexpr Bytes kUsual = "\0\a\b\t\n\v\f\r\x1B"sv;
  const auto is_unusual = [&](char byte) {
    return static_cast<unsigned char>(byte) < ' ' && kUsual.find(byte) == Bytes::npos;
  };
  return std::ranges::count_if(start, is_unusual) * 20 <= std::ssize(start);
}

bool promises_binary(std::string_view name) {
  return has_ending(name, {".so", ".pyd", ".dll", ".cubin", ".fatbin", ".a"});
}

bool promises_code(std::string_view name) {
  return promises_binary(name) ||
         has_ending(name, {".whl", ".conda", ".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.bz2", ".tar.zst"});
}

bool link_promises_code(std::string_view name, std::string_view target) {
  // An image links to the driver's libraries, which arrive only when a container starts.
  constexpr std::string_view kDriver[] = {"libcuda.so", "libcudadebugger.so", "libnvidia-", "libnvcuvid.so",
                                          "libnvoptix.so"};
  const std::string_view base = name.substr(name.rfind('/') + 1);
  if (std::ranges::any_of(kDriver, [&](std::string_view start) { return base.starts_with(start); })) {
    return false;
  }
  return promises_code(name) || promises_code(target);
}

bool is_foreign_archive(Bytes start, std::string_view name) {
  const ForeignFormat* format = foreign_format(start);
  if (format == nullptr) {
    return false;
  }
  // Compressed data files are common, such as apt's lists, so `a.tar.lz4` counts and `Packages.lz4` does not.
  return !format->holds_one_file || promises_code(name.substr(0, name.rfind('.')));
}

UnknownContent describe_unknown(Bytes start) {
  using Kind = UnknownContent::Kind;
  const std::string again = "download or build it again";
  const std::string formats =
      "cuarch reads ELF and Windows binaries, static libraries, fatbin, cubin, PTX, wheels, conda packages, "
      "tar archives, Docker images and folders";
  if (start.empty()) {
    return {"empty", again, Kind::no_binary};
  }
  if (start.find_first_not_of('\0') == Bytes::npos) {
    return {"zeros where its header should be", again, Kind::no_binary};
  }
  if (const ForeignFormat* format = foreign_format(start)) {
    return {.description = fmt::format("{}, which cuarch does not open", format->description),
            .hint = fmt::format("unpack it with `{}`, and name what comes out", format->opener),
            .kind = Kind::packed};
  }
  start = without_utf8_bom(start);
  const std::string text = lower(trim(start));
  if (text.starts_with("version https://git-lfs")) {
    return {.description = "a Git LFS pointer, not the file itself",
            .hint = "run `git lfs pull`",
            .kind = Kind::failed_download};
  }
  if (text.starts_with('<') && is_text(start)) {
    const bool is_html = contains(text, "<html") || contains(text, "<!doctype") || contains(text, "<body");
    return {.description = std::string(is_html ? "an HTML" : "an XML or HTML") +
                           " page, probably a server's error message",
            .hint = "open it to see what the server said, then download the file again",
            .kind = Kind::failed_download};
  }
  if (start.starts_with("!<thin>\n")) {
    return {"a thin archive, which only names its objects", "name the objects, or their folder"};
  }
  if (start.starts_with(ELFMAG)) {
    return {"a 32-bit, big-endian or corrupt ELF file", "cuarch reads x86-64 and aarch64 binaries"};
  }
  if (start.starts_with("MZ")) {
    return {"a Windows binary that is truncated or corrupt", again, Kind::no_binary};
  }
  if (start.starts_with("\xCF\xFA\xED\xFE") || start.starts_with("\xCA\xFE\xBA\xBE")) {
    return {.description = "a macOS binary, and CUDA does not run there",
            .hint = formats,
            .kind = Kind::harmless};
  }
  if (is_text(start)) {
    const bool is_script = contains(start, "GROUP") || contains(start, "INPUT");
    if (is_script) {
      return {.description = "a linker script",
              .hint = "name the library that it refers to",
              .kind = Kind::harmless};
    }
    return {"text, not a binary or an archive", formats, Kind::no_binary};
  }
  return {"in no format that cuarch knows", formats, Kind::no_binary};
}

}  // namespace cuarch::binary

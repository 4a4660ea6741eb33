// The words of the field.
//
// NVIDIA numbers each GPU design with a "compute capability" such as 9.0. nvcc compiles a kernel into
// machine code for one of them (a cubin, `sm_90`), or into PTX (`compute_90`), an assembly language that
// the driver compiles on the user's machine. A suffix unlocks instructions that later GPUs may lack: `a`
// for one GPU alone, `f` for its family.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cuarch {

// A compute capability, as ten times its value. A GPU that was renumbered goes by its newer number:
// Facts::gpu_of() turns a spelling into a Gpu.
struct Gpu {
  int sm = 0;

  int major() const { return sm / 10; }
  std::string str() const;  // "9.0"
  auto operator<=>(const Gpu&) const = default;
};

// In the driver's order of preference, lowest first.
enum class Suffix { plain, f, a };
enum class Kind { cubin, ptx };

// A number as some toolkit spells it, with its suffix.
struct Arch {
  int sm = 0;
  Suffix suffix = Suffix::plain;

  static std::optional<Arch> parse(std::string_view text);  // "9.0a" or "90a"
  std::string str() const;                                  // "9.0a"
  std::string compact() const;                              // "90a"
  auto operator<=>(const Arch&) const = default;
};

// What nvcc emits. Targets sort by number, and a cubin comes before its PTX.
struct Target {
  int sm = 0;
  Suffix suffix = Suffix::plain;
  Kind kind = Kind::cubin;

  static Target cubin(Arch arch) { return {arch.sm, arch.suffix, Kind::cubin}; }
  static Target ptx(Arch arch) { return {arch.sm, arch.suffix, Kind::ptx}; }
  static std::optional<Target> parse(std::string_view text);  // "sm_90a" or "compute_80"

  Arch arch() const { return {sm, suffix}; }
  bool is_ptx() const { return kind == Kind::ptx; }
  bool is_plain_ptx() const { return is_ptx() && suffix == Suffix::plain; }
  std::string str() const;
  std::string gencode() const;  // the nvcc flag, as one word

  bool operator==(const Target&) const = default;
  std::strong_ordering operator<=>(const Target& other) const;
};

using Gpus = std::vector<Gpu>;
using Targets = std::vector<Target>;

// Sorts, removes repeats, and drops a plain cubin beside the `f` cubin of its number: nvcc refuses that
// pair, and the `f` cubin runs wherever the plain one does.
void normalize(Targets& targets);

// A toolkit's major.minor. Patch releases accept the same targets.
struct CudaVersion {
  int major = 0;
  int minor = 0;

  static std::optional<CudaVersion> parse(std::string_view text);  // "12.8", "12.8.1" or "cu128"
  std::string str() const;                                         // "12.8"
  std::string tag() const;                                         // "cu128"
  auto operator<=>(const CudaVersion&) const = default;
};

}  // namespace cuarch

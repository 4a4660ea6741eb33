#include <fmt/core.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <random>

#include "base/process.h"
#include "binary/gpu/fatbin.h"
#include "binary/input_kind.h"
#include "fuzz/targets.h"

namespace cuarch::binary {
namespace {

// The fuzzers' seeds for one target.
Strings seeds(std::string_view target) {
  static const TempDir folder;
  static const ProcessResult made =
      run_process({"python3", "tests/e2e/artifacts.py", folder.path().string()});
  EXPECT_TRUE(made.ok()) << made.err;
  Strings inputs;
  for (const auto& entry : fs::directory_iterator(folder.path() / target)) {
    inputs.push_back(read_file(entry));
  }
  std::ranges::sort(inputs);
  return inputs;
}

// Cuts the input short, or overwrites a few of its fields with values that lie near some edge.
std::string mutated(std::string bytes, std::mt19937& random) {
  constexpr uint64_t kEdges[] = {0,          1,          0x40,           0xFF,      0xFFFF,
                                 0x7FFFFFFF, 0xFFFFFFFF, UINT64_MAX - 7, UINT64_MAX};
  if (random() % 8 == 0) {
    return bytes.substr(0, random() % bytes.size());
  }
  for (size_t left = 1 + random() % 3; left > 0; --left) {
    const size_t near_edge = random() % std::min<size_t>(bytes.size(), 400);
    const size_t places[] = {near_edge, bytes.size() - 1 - near_edge, random() % bytes.size()};
    const size_t width = size_t{1} << random() % 4;
    const size_t at = places[random() % 3] / width * width;
    const uint64_t value = random() % 3 == 0 ? random() : kEdges[random() % std::size(kEdges)];
    std::memcpy(&bytes[at], &value, std::min(width, bytes.size() - at));
  }
  return bytes;
}

TEST(Mutation, EveryParserAcceptsItsSeedsAndSurvivesTheirMutants) {
  std::mt19937 random(4);  // NOLINT(bugprone-random-generator-seed): a failure must be repeatable
  for (const fuzz::Target& target : fuzz::kTargets) {
    const Strings inputs = seeds(target.name);
    for (const std::string& input : inputs) {
      EXPECT_TRUE(target.accepts(input)) << target.name;
    }
    int refused = 0;
    for (int round = 0; round < (target.name == "log" ? 60 : 600); ++round) {
      refused += target.accepts(mutated(inputs[random() % inputs.size()], random)) ? 0 : 1;
    }
    EXPECT_TRUE(refused > 0 || target.takes_anything) << target.name;
  }
}

TEST(Truncation, IsAlwaysRefused) {
  for (const char* target : {"elf", "pe", "zip"}) {
    for (const std::string& input : seeds(target)) {
      for (size_t size = 0; size < input.size(); size += 13) {
        EXPECT_FALSE(fuzz::target_named("any").accepts(input.substr(0, size))) << target << " at " << size;
      }
    }
  }
}

Strings describe(const File& file) {
  Strings words = file.linkage.needed;
  for (const Container& container : file.containers) {
    words.push_back(std::to_string(static_cast<int>(container.role)) + (container.empty ? " empty" : ""));
    for (const Image& image : container.images) {
      words.push_back(fmt::format("{} at {} in {}", image.label(), image.offset, container.offset));
      for (const Kernel& kernel : image.kernels) {
        words.push_back(*kernel.name);
      }
    }
  }
  return words;
}

TEST(Streaming, GivesWhatMemoryGivesForAnyChunkSize) {
  NamePool names;
  Budget budget(0);
  const FileContext context{.depth = Depth::kernels, .names = names, .budget = budget};
  for (const auto& [target, content] :
       {std::pair("elf", Content::elf), {"pe", Content::pe}, {"fatbin", Content::fatbin}}) {
    for (const std::string& input : seeds(target)) {
      for (const size_t piece : {1, 7, 4096}) {
        ByteStream stream(fuzz::in_pieces(input, piece));
        EXPECT_EQ(describe(read_binary(content, stream, context)),
                  describe(read_binary(content, input, context)));
      }
    }
  }
}

void expect_offsets_at_headers(const std::string& bytes) {
  const TempDir folder;
  write_file(folder.path() / "input", bytes);
  const Package package = read_package(folder.path() / "input");
  ASSERT_EQ(package.files.size(), 1);
  ASSERT_FALSE(package.files[0].containers.empty());
  for (const Container& container : package.files[0].containers) {
    EXPECT_EQ(bytes.substr(container.offset, kContainerMagic.size()), kContainerMagic);
    uint64_t next = container.offset + 16;
    for (const Image& image : container.images) {
      EXPECT_EQ(image.offset, next);
      if (!image.concatenated) {  // those share one header
        EXPECT_EQ(load<uint16_t>(bytes, image.offset), image.raw_kind);
      }
      next += image.stored;
    }
  }
}

TEST(Offsets, PointAtTheHeaders) {
  for (const char* target : {"elf", "pe", "fatbin"}) {
    for (const std::string& input : seeds(target)) {
      expect_offsets_at_headers(input);
    }
  }
}

TEST(Offsets, CountFromTheStartOfAStaticLibrary) {
  const auto member = [](std::string_view name, const std::string& content) {
    const std::string header =
        fmt::format("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", name, 0, 0, 0, 644, content.size());
    return header + content + std::string(content.size() % 2, '\n');
  };
  const std::string object = seeds("elf").front();
  expect_offsets_at_headers("!<arch>\n" + member("a.o/", object) + member("odd.txt/", "odd") +
                            member("b.o/", object));
}

TEST(Cubin, TheFrontTellsWhatTheSectionHeadersDo) {
  const auto kernels = [](const Contents& contents) {
    Strings rows;
    for (const auto& kernel : contents.kernels) {
      rows.push_back(std::string(kernel.name) + std::to_string(kernel.size));
    }
    return rows;
  };
  for (std::string cubin : seeds("cubin")) {
    const Strings expected = kernels(read_whole_cubin(cubin, Depth::kernels));
    ASSERT_FALSE(expected.empty());
    const auto table = load<uint64_t>(cubin, 0x28);
    std::fill(cubin.begin() + static_cast<ptrdiff_t>(table), cubin.end(), '\xFF');
    Unpacker unpacker({.unpacked = cubin.size()}, cubin);
    EXPECT_EQ(kernels(read_cubin(unpacker, Depth::kernels)), expected);
  }
}

TEST(Cubin, AnotherLayoutIsReadByItsSectionHeaders) {
  std::string cubin = seeds("cubin").front();
  const size_t expected = read_whole_cubin(cubin, Depth::kernels).kernels.size();
  cubin.at(cubin.find(".shstrtab")) = '_';
  Unpacker unpacker({.unpacked = cubin.size()}, cubin);
  EXPECT_EQ(read_cubin(unpacker, Depth::kernels).kernels.size(), expected);
}

// A pipe that holds these bytes, and whose writer is done. It stays open, so that each has its own path.
fs::path pipe_of(const std::string& bytes) {
  int ends[2] = {};
  EXPECT_EQ(pipe(ends), 0);
  EXPECT_EQ(write(ends[1], bytes.data(), bytes.size()), std::ssize(bytes));
  close(ends[1]);
  return fmt::format("/dev/fd/{}", ends[0]);
}

std::string as_utf16(const std::string& ascii) {
  std::string bytes = "\xFF\xFE";
  for (const char letter : ascii) {
    bytes += {letter, '\0'};
  }
  return bytes;
}

TEST(Input, TextIsToldByItsContentHoweverItWasSaved) {
  struct Case {
    std::string text;
    InputKind kind;
    std::string tool;
  };
  const Case cases[] = {
      {read_file("examples/scaled_mm/cuarch.lock"), InputKind::lock, ""},
      {"[\n  {\"file\": \"a.cu\"}\n]\n", InputKind::compile_commands, ""},
      {"version = 1\nrevision = 3\nrequires-python = \">=3.11\"\n", InputKind::python_lock, ""},
      {"# This file is automatically @generated by Cargo.\nversion = 4\n", InputKind::foreign_lock, "Cargo"},
      {"[[package]]\nname = \"a\"\npython-versions = \"*\"\n", InputKind::foreign_lock, "Poetry"},
      {read_file("examples/scaled_mm/cuarch.toml"), InputKind::text, ""},
      {"", InputKind::text, ""},
  };
  for (const Case& each : cases) {
    const std::string from_notepad = "\xEF\xBB\xBF" + replace_all(each.text, "\n", "\r\n");
    for (const std::string& bytes : {each.text, from_notepad, as_utf16(each.text)}) {
      const fs::path path = pipe_of(bytes);
      EXPECT_EQ(identify_input(path).kind, each.kind) << each.text;
      EXPECT_EQ(identify_input(path).tool, each.tool) << each.text;
      EXPECT_EQ(read_input_text(path), each.text);
    }
  }
}

TEST(Input, APipedBinaryIsStillWholeAfterItWasIdentified) {
  const std::string bytes = read_file("tests/cases/fatbins/cu128-hollow-sm_90.fatbin");
  const fs::path path = pipe_of(bytes);
  EXPECT_EQ(identify_input(path).kind, InputKind::package);
  const Package package = read_package(path);
  EXPECT_EQ(package.size, bytes.size());
  EXPECT_EQ(package.files.at(0).containers.at(0).images.at(0).label(), "sm_90");
}

TEST(Demangle, LeavesOutWhatChangesBetweenBuilds) {
  EXPECT_EQ(demangle("_ZN4vllm6kernelIfLi4EEEvPT_"), "vllm::kernel<float, 4>(float*)");
  EXPECT_EQ(demangle("_ZN14_INTERNAL_01ab2ns1kEv"), "ns::k()");
  EXPECT_EQ(template_name("_ZN2at15_GLOBAL__N__1ab1kIiEEvv"), "at::(anonymous namespace)::k");
  EXPECT_EQ(template_name("__nv_static_12__0123_a_cu__Z1kv"), "k");
  EXPECT_EQ(template_name("_ZN7cutlass13device_kernelINS_4gemm4GemmIiEEEEvv"),
            "cutlass::device_kernel<gemm::Gemm>");
  EXPECT_EQ(demangle("probe"), "probe");
  EXPECT_EQ(demangle("_Z99short"), "_Z99short");
}

TEST(Demangle, TakesNamesOfThousandsOfCharacters) {
  std::string symbol = "_ZN7cutlass6KernelI";
  for (int i = 0; i < 1000; ++i) {
    symbol += "Li1E";
  }
  EXPECT_TRUE(demangle(symbol + "EEvv").starts_with("cutlass::Kernel<1, 1, "));
}

TEST(Sizes, ReadAndPrintAsPeopleWriteThem) {
  EXPECT_EQ(parse_bytes("400MB"), 400'000'000);
  EXPECT_EQ(parse_bytes(" 1.5 GiB"), 1'610'612'736);
  EXPECT_EQ(parse_bytes("2048"), 2048);
  for (const char* bad : {"", "MB", "-1", "4 apples", "nan", "1e30"}) {
    EXPECT_EQ(parse_bytes(bad), std::nullopt) << bad;
  }
  EXPECT_EQ(format_bytes(999), "999 B");
  EXPECT_EQ(format_bytes(999'999), "1.0 MB");
  EXPECT_EQ(format_bytes(1'449'271'600), "1.45 GB");
}

}  // namespace
}  // namespace cuarch::binary

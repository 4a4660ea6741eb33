#include <gmock/gmock.h>

#include <atomic>

#include "base/encoding.h"
#include "base/files.h"
#include "base/glob.h"
#include "base/parallel.h"
#include "base/process.h"
#include "base/quote.h"
#include "base/sha256.h"
#include "base/toml.h"
#include "base/version.h"
#include "support/refusal.h"

namespace cuarch {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using namespace std::string_literals;

TEST(Version, ComparesAsNumbersAndPrintsAsWritten) {
  EXPECT_LT(*Version::parse("535.54.03"), *Version::parse("535.104.05"));
  EXPECT_EQ(*Version::parse("580"), *Version::parse("580.0"));
  EXPECT_EQ(Version::parse("450.80.02")->str(), "450.80.02");
  for (const char* bad : {"", "1.", ".1", "1.x", "-1", "1.2.3.4.5", "99999999999"}) {
    EXPECT_FALSE(Version::parse(bad)) << bad;
  }
}

TEST(Text, SuggestsOnlyNearSpellings) {
  EXPECT_EQ(closest("fallback_for", {"flags", "fallback-for"}), "fallback-for");
  EXPECT_EQ(closest("acrhs", {"archs", "cuda"}), "archs");
  EXPECT_EQ(closest("colour", {"archs", "cuda"}), std::nullopt);
}

TEST(Files, TextIsTheSameHoweverItWasSaved) {
  EXPECT_EQ(decode_text("\xEF\xBB\xBFx\r\ny\r", "f"), "x\ny\n");
  EXPECT_EQ(decode_text("\xFF\xFEx\0\r\0\n\0\xE9\0"s, "f"), "x\n\u00e9");
  EXPECT_THAT(refusal([] { decode_text("x\0y"s, "f"); }), HasSubstr("NUL bytes"));
}

TEST(Files, WritingKeepsLinksAndPermissionsAndLeavesNoDraft) {
  const TempDir folder;
  const fs::path real = folder.path() / "real";
  EXPECT_TRUE(write_file(real, "old"));
  fs::permissions(real, fs::perms::owner_all);
  fs::create_symlink(real, folder.path() / "link");
  EXPECT_TRUE(write_file(folder.path() / "link", "new"));
  EXPECT_FALSE(write_file(real, "new"));
  EXPECT_EQ(read_file(real), "new");
  EXPECT_EQ(fs::status(real).permissions(), fs::perms::owner_all);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 2);
  EXPECT_THAT(refusal([&] { read_file(real, 2); }), HasSubstr("larger than the limit"));
}

TEST(Glob, ExpandsFoldersAtAnyDepth) {
  const TempDir folder;
  for (const char* name : {"a.cu", "x/b.cu", "x/y/c.cu", "x/.hidden.cu", "b/CMakeFiles/id.cu", "k[1].cu"}) {
    write_file(folder.path() / name, "");
  }
  EXPECT_THAT(expand_glob(folder.path(), "**/*.cu"), ElementsAre("a.cu", "k[1].cu", "x/b.cu", "x/y/c.cu"));
  EXPECT_THAT(expand_glob(folder.path(), "./x/*.cu"), ElementsAre("x/b.cu"));
  EXPECT_THAT(expand_glob(folder.path(), "k[1].cu"), ElementsAre("k[1].cu"));
  EXPECT_FALSE(path_matches("*.cu", "x/b.cu"));
  EXPECT_TRUE(path_selected("*.cu", "x/b.cu"));
  EXPECT_TRUE(path_selected("x/y", "x/y/c.cu"));
}

TEST(Quote, AShellReadsBackWhatWasQuoted) {
  const Strings words = {"plain", "two words", "it's", "$(echo no)", "", "a\\b\"c"};
  EXPECT_EQ(shell_split(shell_join(words)), words);
  EXPECT_EQ(run_process({"sh", "-c", "printf '%s|' " + shell_join(words)}).out, join(words, "|") + "|");
}

TEST(Process, ReportsStatusOutputAndTimeout) {
  const ProcessResult failed =
      run_process({"sh", "-c", "echo $WORD; echo why >&2; exit 3"}, {.environment = {"WORD=hi"}});
  EXPECT_EQ(failed.out, "hi\n");
  EXPECT_EQ(failed.failure(), "exit status 3: why");
  EXPECT_TRUE(run_process({"sh", "-c", "sleep 60"}, {.timeout = std::chrono::seconds(1)}).timed_out);
  EXPECT_EQ(run_process({"/no/such/program"}).status, 127);
}

TEST(Parallel, RunsEachIndexOnceAndRethrows) {
  std::atomic<size_t> sum = 0;
  parallel_for(100, [&](size_t i) { sum += i; }, 4);
  EXPECT_EQ(sum, 4950U);
  EXPECT_EQ(refusal([] { parallel_for(9, [](size_t) { throw InputError("no", "stop"); }, 3); }),
            "0: no | stop");
}

TEST(Utf16, IsDecodedInPiecesOfAnySize) {
  // "a", an unpaired surrogate, U+2018, and U+1F600 as a pair.
  const std::string little = "\xFF\xFE\x61\0\0\xDC\x18\x20\x3D\xD8\0\xDE"s;
  const std::string big = "\xFE\xFF\0\x61\xDC\0\x20\x18\xD8\x3D\xDE\0"s;
  for (const std::string& bytes : {little, big}) {
    for (size_t piece = 1; piece <= bytes.size(); ++piece) {
      Utf16Decoder decoder("log");
      std::string text;
      for (size_t at = 0; at < bytes.size(); at += piece) {
        decoder.decode(bytes.substr(at, piece), text);
      }
      EXPECT_EQ(text, "a\u2018\U0001F600") << piece;
      EXPECT_THROW(decoder.require_valid(), InputError);
    }
  }
}

TEST(Sha256, GivesTheStandardsExamples) {
  EXPECT_EQ(sha256(""), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  const TempDir folder;
  write_file(folder.path() / "file", std::string(1'000'000, 'a'));
  EXPECT_EQ(sha256_of_file(folder.path() / "file"),
            "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
  EXPECT_THROW(sha256_of_file(folder.path() / "absent"), InputError);
}

TEST(Toml, AnAccentInABareKeyIsASyntaxError) {
  EXPECT_THROW(Toml::parse({"a.toml", "[café]\n"}), InputError);
}

TEST(Toml, KeepsOrderAndTheSpellingOfNumbers) {
  const Toml root = Toml::parse({"f", "z = ['\u00e9', 12.10, 8.0]\na = 1\n"});
  EXPECT_EQ(root.entries().front().key, "z");
  EXPECT_THAT(root.at("z").strings(), ElementsAre("\u00e9", "12.10", "8.0"));
  EXPECT_EQ(refusal([&] { root.allow_keys({"z", "b"}); }), "2: unknown key `a` | did you mean `z`?");
}

}  // namespace
}  // namespace cuarch

// One entry point for each parser that cuarch has of its own. Each takes any bytes, and must either return
// or throw the error for bad input. The fuzzers and the mutation test both call these.
#pragma once

#include <array>

#include "audit/audit.h"
#include "audit/kernels.h"
#include "audit/size_parts.h"
#include "base/error.h"
#include "binary/file_reader.h"
#include "binary/file_tree.h"
#include "binary/gpu/cubin.h"
#include "binary/gpu/cut_record.h"
#include "binary/gpu/name_pool.h"
#include "binary/image/image_index.h"
#include "binary/object/demangle.h"
#include "binary/owners.h"
#include "binary/walker.h"
#include "fuzz/text_targets.h"
#include "slim/containers.h"
#include "slim/elf_editor.h"
#include "slim/proof.h"

namespace cuarch::fuzz {

// Chunks of an odd size, so that headers straddle them.
inline binary::Source in_pieces(Bytes bytes, size_t piece = 509) {
  return [bytes, piece, copy = std::vector<char>()]() mutable {
    const Bytes next = bytes.substr(0, piece);
    bytes.remove_prefix(next.size());
    copy = std::vector<char>(next.begin(), next.end());  // lets ASan see a use of an earlier chunk
    return Bytes(copy.data(), copy.size());
  };
}

inline void analyse(const binary::Package& package) {
  const Facts& facts = Facts::builtin();
  const Rigs gpus = rigs_of({Gpu{90}}, Driver::parse(facts, "535"));
  audit::audit_packages(facts, {&package, 1}, {.promise = {.required = gpus}});
  const audit::Inventory inventory(facts, {&package, 1});
  audit::cover_kernels(inventory, gpus);
  audit::size_by_kernel(inventory.files());
  audit::parts_of({&package, 1}, audit::are_zipped({&package, 1}));
}

template <binary::Content Kind>
void binary_file(Bytes bytes) {
  binary::Package package{.depth = binary::Depth::code, .names = std::make_shared<binary::NamePool>()};
  binary::Budget budget(0);
  try {
    binary::ByteStream stream(in_pieces(bytes));
    binary::read_binary(
        Kind, stream,
        {.depth = binary::Depth::kernels, .names = *package.names, .budget = budget, .for_size = true});
  } catch (const Damage&) {  // NOLINT(bugprone-empty-catch): the reading from memory is still to be tried
  }
  package.files.push_back(binary::read_binary(
      Kind, bytes, {.depth = package.depth, .names = *package.names, .budget = budget, .for_size = true}));
  analyse(package);
}

// Without the check of the whole that a small file gets, so that the reading from the front is reached.
inline void cubin_front(Bytes bytes) {
  binary::Unpacker unpacker({.unpacked = bytes.size()}, bytes);
  binary::read_cubin(unpacker, binary::Depth::code);
  binary::cubin_arch(bytes);
}

inline void any_file(Bytes bytes) {
  for (const bool for_size : {false, true}) {
    binary::Package package{.names = std::make_shared<binary::NamePool>()};
    const binary::ReadOptions options{.for_size = for_size};
    binary::Walker walker(package, options);
    walker.read("", bytes, 1);
    walker.finish();
    analyse(package);
  }
}

inline void zip(Bytes bytes) {
  const auto read_all = [](const binary::Member&, binary::ByteStream& content) { content.skip(1 << 20); };
  binary::Budget budget(0);
  try {
    binary::ByteStream stream(in_pieces(bytes));
    binary::read_zip(stream, budget, read_all);
  } catch (const Damage&) {  // NOLINT(bugprone-empty-catch): as above
  }
  binary::read_zip(bytes, budget, 1, read_all);
}

inline void name(Bytes bytes) {
  binary::demangle(std::string(bytes));
  binary::outer_scope(bytes);
}

inline void piped_file(Bytes bytes) {
  binary::Package package{.names = std::make_shared<binary::NamePool>()};
  const binary::ReadOptions options;
  binary::Walker walker(package, options);
  binary::ByteStream stream(in_pieces(bytes));
  walker.read("", stream, std::nullopt, 1);
  walker.finish();
}

// The path of an installed package's record, and from the second line on its text.
inline void install_record(Bytes bytes) {
  const std::string path(bytes.substr(0, bytes.find('\n')));
  const auto record = InstallRecord::at(path);
  const auto claim = record ? binary::read_claim(path, *record, bytes.substr(path.size())) : std::nullopt;
  if (!claim) {
    throw Damage("it is no record");
  }
  binary::Package package{.files = {{.path = "lib/a.so"}}};
  binary::assign_owners(package, {.claims = {*claim}, .aliases = {{.path = "b.so", .original = "lib/a.so"}}});
}

// The documents of an image, one a line: a path, a space and the text.
inline void image_index(Bytes bytes) {
  const Strings lines = split(bytes, "\n");
  const auto images = binary::list_images([&](const std::string& path) -> std::optional<Bytes> {
    for (const Bytes line : lines) {
      if (line.starts_with(path + " ")) {
        return line.substr(path.size());
      }
    }
    return std::nullopt;
  });
  binary::choose_image(images, "linux/amd64", "it");
}

// A line is a member: a letter for its type, its path and a link's target. `+` starts a layer. A tar's own
// checksums would stop nearly every mutant before it got this far.
inline void layers(Bytes bytes) {
  std::vector<binary::FileTree> trees(1);
  for (const std::string& line : split(bytes, "\n")) {
    Strings words = split(line, " ");
    words.resize(3);
    const std::string path = binary::tree_path(words[1]);
    binary::FileTree& tree = trees.back();
    if (words[0] == "+") {
      trees.emplace_back();
    } else if (words[0] == "d") {
      tree.add_folder(path);
    } else if (words[0] == "l") {
      tree.add_symlink(path, words[2]);
    } else if (words[0] == "h") {
      tree.add_hard_link(path, binary::tree_path(words[2]));
    } else if (words[0] != "f") {
      throw Damage("it is no member");
    } else if (!tree.add_whiteout(path)) {
      tree.add_file(path, {.files = {{.path = path}}});
    }
  }
  std::vector<binary::FileTree*> stack;
  stack.reserve(trees.size());
  for (binary::FileTree& tree : trees) {
    stack.push_back(&tree);
  }
  binary::FileTree::flatten(stack, "", binary::FileTree::DanglingLinks::named);
}

// The editor of `slim`, and the proof of what it makes.
inline void slim_library(Bytes bytes) {
  const Facts& facts = Facts::builtin();
  binary::NamePool names;
  binary::Budget budget(0);
  const binary::FileContext context{.depth = binary::Depth::headers, .names = names, .budget = budget};
  const slim::Recipe recipe{.gpus = {Gpu{90}}};
  const slim::LinkedFile elf(bytes);
  binary::File file = binary::read_binary(binary::Content::elf, bytes, context);
  const std::vector<slim::GpuSection> sections = slim::gpu_sections(elf, file);
  const slim::KeptImages kept = slim::choose_images(facts, recipe, bytes, sections, file, names);
  const slim::EditedFile edited =
      slim::edit_elf(elf, sections, slim::new_containers(kept, {}), binary::cut_record(file.containers));
  std::string written;
  for (const Bytes piece : edited.content.pieces()) {
    written += piece;
  }
  const binary::File after = binary::read_binary(binary::Content::elf, written, context);
  slim::prove(facts, recipe.gpus, {elf, file}, {slim::LinkedFile(written), after});
}

struct Target {
  std::string_view name;
  void (*parse)(Bytes);
  bool takes_anything = false;

  // False if the input was refused.
  bool accepts(Bytes bytes) const {
    try {
      parse(bytes);
      return true;
    } catch (const Damage&) {
      return false;
    } catch (const InputError&) {
      return false;
    }
  }
};

inline constexpr std::array<Target, 20> kTargets = {{{"fatbin", binary_file<binary::Content::fatbin>},
                                                     {"cubin", cubin_front},
                                                     {"ptx", binary_file<binary::Content::ptx>},
                                                     {"elf", binary_file<binary::Content::elf>},
                                                     {"pe", binary_file<binary::Content::pe>},
                                                     {"zip", zip},
                                                     {"name", name, true},
                                                     {"any", any_file},
                                                     {"pipe", piped_file},
                                                     {"record", install_record},
                                                     {"index", image_index},
                                                     {"layers", layers},
                                                     {"slim", slim_library},
                                                     {"manifest", manifest},
                                                     {"lock", lock_file},
                                                     {"words", typed_words},
                                                     {"commands", commands},
                                                     {"log", log_file, true},
                                                     {"output", program_output, true},
                                                     {"text", program_text, true}}};

inline const Target& target_named(std::string_view wanted) {
  return kTargets.at(
      static_cast<size_t>(std::ranges::find(kTargets, wanted, &Target::name) - kTargets.begin()));
}

}  // namespace cuarch::fuzz

#include "doctor/loader/imports.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "doctor/tables.h"

namespace cuarch {
namespace {

// The ways in which Python code loads a library by itself.
const std::string kPathfinderCall = "load_nvidia_dynamic_lib";
const Strings kLoadingCalls = {"CDLL(", "LoadLibrary(", "load_library(", kPathfinderCall};
const Strings kTorchImports = {"\nimport torch", "\nfrom torch"};

bool has_any_text(const fs::path& file, const Strings& texts) {
  const std::string source = "\n" + text_or_nothing(file);
  return std::ranges::any_of(texts, [&](const std::string& text) { return contains(source, text); });
}

bool has_python_text(const Distribution& package, const Strings& texts) {
  const auto has_it = [&](const fs::path& file) {
    return file.extension() == ".py" && has_any_text(file, texts);
  };
  return std::ranges::any_of(package.other_files, has_it);
}

fs::path interpreter_of(const PythonEnv& python) {
  // The path is that of the interpreter, of its environment, or of a site-packages in lib/pythonX.Y.
  for (const fs::path& path :
       {python.path, python.path / "bin/python3", python.path / "../../../bin/python3"}) {
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored)) {
      return path;
    }
  }
  return {};
}

fs::path without_links(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

// Python imports extension modules, and those bring in the libraries.
void put_modules_first(std::vector<fs::path>& files) {
  std::ranges::stable_partition(
      files, [](const fs::path& file) { return !file.filename().string().starts_with("lib"); });
}

bool is_for_cuda(const std::string& library) {
  return is_torch_library(library) || NvidiaLibrary::named(library);
}

bool is_in_nvidia_wheel(const fs::path& path) {
  return contains(path.string(), "/nvidia/") || contains(path.string(), "/cusparselt/");
}

// What PyTorch loads from the wheels although the loader has found all that it needs so far. Its
// `_load_global_deps` tells: nothing up to 2.5, then the libraries that it names, and later all of them.
Strings preloaded_after_success(const Distribution& torch) {
  const auto is_top = [](const fs::path& file) { return file.native().ends_with("/torch/__init__.py"); };
  const auto file = std::ranges::find_if(torch.other_files, is_top);
  std::string code = file != torch.other_files.end() ? text_or_nothing(*file) : "";
  code.erase(0, code.find("def _load_global_deps"));
  code = code.substr(0, code.find("except OSError"));
  if (!contains(code, "_preload_cuda_deps(")) {
    return {};
  }
  Strings starts = libraries_preloaded_by_torch();
  if (contains(code, "_preload_cuda_deps(\"")) {
    std::erase_if(starts, [&](const std::string& start) { return !contains(code, "\"" + start); });
  }
  return starts;
}

// The library that should define a symbol. One without a version goes by its name: `ncclCommInit`.
LibraryUse* provider_of(const binary::ImportedSymbol& symbol, std::vector<LibraryUse>& uses) {
  const std::string_view name = std::string_view(symbol.name).substr(symbol.name.starts_with("__") ? 2 : 0);
  LibraryUse* provider = nullptr;
  for (LibraryUse& use : uses) {
    const std::string& prefix = use.library.symbol_prefix;
    if (!symbol.library.empty() && use.library.file == symbol.library) {
      return &use;
    }
    const bool fits = symbol.library.empty() && !prefix.empty() && name.starts_with(prefix);
    if (fits && (provider == nullptr || prefix.size() > provider->library.symbol_prefix.size())) {
      provider = &use;
    }
  }
  return provider;
}

}  // namespace

Importer::Importer(const PythonEnv& python)
    : python_(python), paths_(SearchPaths::here(interpreter_of(python))) {
  for (const Distribution& distribution : python.distributions) {
    for (const fs::path& path : distribution.libraries) {
      owners_.emplace(without_links(path), &distribution);
      const binary::Dependencies* file = files_.dependencies(path);
      if (file == nullptr || contains(path.string(), "/stubs/")) {
        continue;
      }
      const std::string name = file->soname.empty() ? path.filename().string() : file->soname;
      copies_.emplace(name, InstalledLibrary{.owner = &distribution, .path = path});
    }
  }
  if (const Distribution* torch = python.find("torch")) {
    import_torch(*torch);
  }
}

// Triton and others keep private copies of some libraries, so one of NVIDIA's wheels goes first.
const InstalledLibrary* Importer::installed_copy(const std::string& name) const {
  const auto [first, last] = copies_.equal_range(name);
  const auto in_wheel = std::find_if(
      first, last, [](const auto& copy) { return copy.second.owner->name.starts_with("nvidia-"); });
  if (in_wheel != last) {
    return &in_wheel->second;
  }
  return first != last ? &first->second : nullptr;
}

const Distribution* Importer::owner_of(const fs::path& real_path) const {
  const auto found = owners_.find(real_path);
  return found == owners_.end() ? nullptr : found->second;
}

bool Importer::is_loaded_by_torch(const std::string& name) const {
  return !name.empty() && after_torch_ && after_torch_->find(name);
}

// `import torch` first opens libtorch_global_deps.so, which has no code and only needs libraries. If one is
// not found, it loads all of the wheels' libraries by their paths and tries again.
void Importer::import_torch(const Distribution& torch) {
  LoadedProcess process(paths_, files_);
  process.set_fallback([this](const std::string& name) -> std::optional<fs::path> {
    const InstalledLibrary* copy = installed_copy(name);
    if (copy == nullptr || !is_in_nvidia_wheel(copy->path)) {
      return std::nullopt;
    }
    return copy->path;
  });
  for (const fs::path& path : torch.libraries) {
    if (path.filename() == "libtorch_global_deps.so") {
      process.open(path);
      const bool needed_second_try =
          std::ranges::count(process.objects(), FoundBy::python, &LoadedObject::found_by) > 0;
      preload_wheels(process, torch,
                     needed_second_try ? libraries_preloaded_by_torch() : preloaded_after_success(torch));
    }
  }
  std::vector<fs::path> files = torch.libraries;
  put_modules_first(files);
  for (const fs::path& path : files) {
    process.open(path);
  }
  after_torch_ = std::move(process);
}

void Importer::preload_wheels(LoadedProcess& process, const Distribution& torch, const Strings& starts) {
  if (!torch.declared_cuda) {
    return;
  }
  const int major = torch.declared_cuda->major;
  for (const std::string& start : starts) {
    for (const auto& [name, copy] : copies_) {
      if (!name.starts_with(start) || !is_in_nvidia_wheel(copy.path) || process.find(name)) {
        continue;
      }
      const auto library = NvidiaLibrary::named(name);
      if (library && library->wheel_for(major) == copy.owner->name &&
          library->cuda_major.value_or(major) == major) {
        process.open(copy.path, FoundBy::python);
      }
    }
  }
}

// NVIDIA's cuda-pathfinder, which CuPy uses, looks in the wheels before it asks the loader.
void Importer::preload_by_pathfinder(LoadedProcess& process, const fs::path& user) {
  const binary::Dependencies* file = files_.dependencies(user);
  for (const std::string& name : file != nullptr ? file->needed : Strings()) {
    const InstalledLibrary* copy = installed_copy(name);
    if (copy != nullptr && is_in_nvidia_wheel(copy->path) && !process.find(name)) {
      process.open(copy->path, FoundBy::python);
    }
  }
}

bool Importer::loads_libraries(const Distribution& package) {
  const auto [entry, is_new] = loads_libraries_.try_emplace(&package);
  if (is_new) {
    entry->second = has_python_text(package, kLoadingCalls);
  }
  return entry->second;
}

bool Importer::comes_after_torch(const Distribution& package, const std::vector<fs::path>& files) {
  const auto links_to_torch = [&](const fs::path& path) {
    const binary::Dependencies* file = files_.dependencies(path);
    return file != nullptr && std::ranges::any_of(file->needed, is_torch_library);
  };
  if (package.name == "torch" || package.requirement("torch") != nullptr ||
      std::ranges::any_of(files, links_to_torch)) {
    return true;
  }
  const auto imports_torch = [&](const fs::path& file) {
    const bool is_top = file.filename() == "__init__.py" &&
                        std::ranges::count(python_.site_folders, file.parent_path().parent_path()) > 0;
    return is_top && has_any_text(file, kTorchImports);
  };
  return std::ranges::any_of(package.other_files, imports_torch);
}

// What such code loads can't be known without running it, so it is taken to load what the package needs.
std::optional<fs::path> Importer::preloaded_for(const Distribution& package, const std::string& name) {
  const InstalledLibrary* copy = installed_copy(name);
  if (copy == nullptr) {
    return std::nullopt;
  }
  const bool is_required = package.requirement(copy->owner->name) != nullptr;
  // Importing a package that is not NVIDIA's loads its libraries, as PyArrow's are for cuDF.
  const bool comes_with_import = !NvidiaLibrary::named(name) && !contains(copy->path.native(), ".libs/");
  if (comes_with_import || loads_libraries(package) || (is_required && loads_libraries(*copy->owner))) {
    return copy->path;
  }
  return std::nullopt;
}

LibraryUse Importer::use_of(const LoadedProcess& process, size_t user, const std::string& name,
                            std::optional<size_t> found) const {
  const std::optional<NvidiaLibrary> known = NvidiaLibrary::named(name);
  LibraryUse use{.library = known.value_or(NvidiaLibrary{.file = name}),
                 .is_nvidias = known.has_value(),
                 .user = process.objects()[user].path.lexically_normal()};
  if (found) {
    const LoadedObject& object = process.objects()[*found];
    use.path = without_links(object.path);
    use.is_installed = owner_of(*use.path) != nullptr;
    use.found_by = object.found_by;
    use.folder = object.path.parent_path().lexically_normal();
    use.is_damaged = object.is_damaged;
  }
  return use;
}

std::vector<LibraryUse> Importer::uses_of(LoadedProcess& process, size_t user) {
  std::vector<LibraryUse> uses;
  for (const LoadedObject::Need& need : process.objects()[user].needs) {
    uses.push_back(use_of(process, user, need.name, need.object));
  }
  check_symbols(process, user, uses);
  // Where not even the C library is found, the file is for another processor than this machine's.
  const bool is_foreign = std::ranges::any_of(
      uses, [](const LibraryUse& use) { return use.library.file == "libc.so.6" && !use.path; });
  std::erase_if(uses,
                [&](const LibraryUse& use) { return !use.is_nvidias && (is_foreign || use.is_sound()); });
  // Its other parts are for some uses only.
  if (const fs::path path = process.objects()[user].path;
      path.filename().string().starts_with("libcudnn.so") ||
      path.filename().string().starts_with("libcudnn-")) {
    append(uses, parts_of(process, user));
  }
  return uses;
}

// cuDNN's small libraries hold the names of the parts that they open. A build that has its parts linked in
// holds none.
std::vector<LibraryUse> Importer::parts_of(LoadedProcess& process, size_t user) {
  constexpr std::string_view kStart = "libcudnn_";
  constexpr uintmax_t kLargestOpener = 20'000'000;
  const fs::path path = process.objects()[user].path;
  const auto own = NvidiaLibrary::named(process.objects()[user].file->soname);
  std::error_code ignored;
  if (!own || !own->number || own->symbol_prefix != "cudnn" ||
      fs::file_size(path, ignored) > kLargestOpener) {
    return {};
  }
  const std::string bytes = read_file(path);
  std::set<std::string> names;
  for (size_t at = bytes.find(kStart); at != std::string::npos; at = bytes.find(kStart, at + 1)) {
    const size_t end = std::min(bytes.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", at), bytes.size());
    if (bytes.compare(end, 3, ".so") == 0 && !bytes.substr(at, end - at).ends_with("_train")) {
      names.insert(fmt::format("{}.so.{}", bytes.substr(at, end - at), *own->number));
    }
  }
  std::vector<LibraryUse> uses;
  for (const std::string& name : names) {
    uses.push_back(use_of(process, user, name, process.open_for(user, name)));
    uses.back().is_part = true;
  }
  return uses;
}

std::vector<LibraryUse> Importer::parts_opened_in(const Distribution& wheel) {
  LoadedProcess process(paths_, files_);
  std::vector<LibraryUse> uses;
  for (const fs::path& path : contains(wheel.name, "cudnn") ? wheel.libraries : std::vector<fs::path>()) {
    if (const std::optional<size_t> object = process.open(path)) {
      append(uses, parts_of(process, *object));
    }
  }
  return uses;
}

// Python code may have loaded any package's library for all to see.
bool Importer::is_defined(const LoadedProcess& process, const std::string& symbol, bool in_any_package) {
  const auto has_it = [&](const fs::path& path) { return files_.symbols(path).exports(symbol); };
  return std::ranges::any_of(process.objects(), has_it, &LoadedObject::path) ||
         (in_any_package &&
          std::ranges::any_of(copies_, [&](const auto& copy) { return has_it(copy.second.path); }));
}

// Python opens modules with RTLD_NOW, so one symbol that nothing defines fails the import.
void Importer::check_symbols(const LoadedProcess& process, size_t user, std::vector<LibraryUse>& uses) {
  const auto is_read = [&](const LibraryUse& use) {
    return use.path && files_.dependencies(*use.path) != nullptr;
  };
  const binary::DynamicSymbols& symbols = files_.symbols(process.objects()[user].path);
  const bool is_whole =
      std::ranges::all_of(uses, [&](const LibraryUse& use) { return is_read(use) || use.library.is_driver; });
  std::string nowhere;
  for (const binary::ImportedSymbol& symbol : symbols.imported) {
    LibraryUse* use = provider_of(symbol, uses);
    if (symbol.library.empty() && !is_whole) {
      continue;
    }
    if (use != nullptr) {
      const bool is_lacking =
          is_read(*use) && use->lacks.empty() && !files_.symbols(*use->path).exports(symbol.name);
      use->lacks = is_lacking && !is_defined(process, symbol.name, false) ? symbol.name : use->lacks;
    } else if (nowhere.empty() && !starts_as_listed("ambient_symbols", symbol.name) &&
               !is_defined(process, symbol.name, true)) {
      nowhere = symbol.name;
    }
  }
  for (const binary::VersionNeed& need : symbols.version_needs) {
    for (LibraryUse& use : uses) {
      // The loader lets a library pass that has no labels at all.
      const Strings& labels = files_.symbols(use.path.value_or("")).version_labels;
      if (use.library.file == need.library && !labels.empty() &&
          std::ranges::count(labels, need.label) == 0) {
        use.lacks = need.label;
      }
    }
  }
  if (!nowhere.empty()) {
    uses.push_back(
        {.is_nvidias = false, .user = process.objects()[user].path.lexically_normal(), .lacks = nowhere});
  }
}

std::vector<ImportedFile> Importer::import_package(const Distribution& package,
                                                   const std::vector<OwnBinary>& binaries) {
  std::vector<fs::path> files;
  std::ranges::transform(binaries, std::back_inserter(files), &OwnBinary::path);
  put_modules_first(files);
  const bool is_after_torch = after_torch_ && comes_after_torch(package, files);
  LoadedProcess process = is_after_torch ? *after_torch_ : LoadedProcess(paths_, files_);
  process.set_fallback([&](const std::string& name) { return preloaded_for(package, name); });
  std::map<size_t, std::vector<LibraryUse>> uses_by_object;
  std::vector<ImportedFile> imported;
  const bool uses_pathfinder =
      package.requirement("cuda-pathfinder") != nullptr && has_python_text(package, {kPathfinderCall});
  for (const fs::path& path : files) {
    if (uses_pathfinder) {
      preload_by_pathfinder(process, path);
    }
    const std::optional<size_t> root = process.open(path);
    if (!root) {
      continue;
    }
    const bool has_gpu_code = std::ranges::find(binaries, path, &OwnBinary::path)->has_gpu_code;
    const auto matters = [&](const LibraryUse& use) {
      return has_gpu_code || use.is_nvidias || is_torch_symbol(use.lacks);
    };
    ImportedFile file{.path = path};
    for (const size_t object : process.closure(*root)) {
      // Most libraries have nothing to do with CUDA, and reading their symbols takes time.
      if (!has_gpu_code && std::ranges::none_of(process.objects()[object].file->needed, is_for_cuda)) {
        continue;
      }
      if (!uses_by_object.contains(object)) {
        uses_by_object[object] = uses_of(process, object);
      }
      std::ranges::copy_if(uses_by_object[object], std::back_inserter(file.uses), matters);
    }
    if (!file.uses.empty()) {
      imported.push_back(std::move(file));
    }
  }
  return imported;
}

}  // namespace cuarch

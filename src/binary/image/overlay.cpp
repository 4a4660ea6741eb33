#include "binary/image/overlay.h"

#include <fmt/core.h>

#include <set>
#include <utility>

#include "base/bytes.h"
#include "binary/file_tree.h"
#include "binary/image/image_index.h"

namespace cuarch::binary {
namespace {

constexpr const char* kSaveAgain = "save or download the image again";

// A folder or an archive that has an index, and so may be an image.
class ImageRoot {
 public:
  ImageRoot(Found& found, const std::vector<ImageDocument>& documents, std::string root)
      : found_(found), documents_(documents), root_(std::move(root)) {}

  // Nothing if it is not one. Throws Damage and InputError.
  std::optional<ContainerImage> overlay(const std::string& platform, const std::string& subject) {
    const std::vector<ListedImage> images =
        list_images([&](const std::string& path) { return text_of(path); });
    if (images.empty()) {
      return std::nullopt;
    }
    const ListedImage& image = choose_image(images, platform, subject);
    std::vector<FileTree*> trees;
    trees.reserve(image.layers.size());
    for (size_t index = 0; index < image.layers.size(); ++index) {
      trees.push_back(&tree_of(image.layers[index], image.digests[index]));
    }
    Found files = FileTree::flatten(trees, "", FileTree::DanglingLinks::named);
    files.rename("", root_);
    drop_layers();
    found_.add(std::move(files));
    return ContainerImage{.name = image.name,
                          .platform = image.platform,
                          .layers = image.layers.size(),
                          .variables = image.variables};
  }

  // Those of other platforms and of earlier builds too, with whatever was wrong with them.
  void drop_layers() {
    found_.remove_if([&](std::string_view path) {
      if (!path.starts_with(root_) || !may_be_layer(path)) {
        return false;
      }
      path.remove_prefix(root_.size());
      return path.starts_with("blobs/") || std::ranges::count(path, '/') <= 1;
    });
  }

 private:
  // A layer that is used twice is saved once, with a link for its other name.
  std::string real_path(const std::string& listed) const {
    const std::string path = root_ + tree_path(listed);
    const auto alias = std::ranges::find(found_.aliases, path, &Alias::path);
    return alias == found_.aliases.end() ? path : alias->original;
  }

  std::optional<std::string_view> text_of(const std::string& listed) const {
    const auto document = std::ranges::find(documents_, real_path(listed), &ImageDocument::path);
    if (document == documents_.end()) {
      return std::nullopt;
    }
    return document->text;
  }

  void check_whole(const Layer& layer, const std::string& listed, const std::string& expected) const {
    const auto digest = std::ranges::find(found_.digests, layer.path, &Digest::path);
    const bool is_checked = digest != found_.digests.end() && expected.starts_with("sha256:");
    if (is_checked && digest->value != expected) {
      throw Damage(
          fmt::format("its layer `{}` does not match its digest: it is truncated or corrupt", listed));
    }
    if (!is_checked && layer.lacks_end) {
      throw Damage(fmt::format("its layer `{}` lacks its end: it is truncated", listed));
    }
  }

  FileTree& tree_of(const std::string& listed, const std::string& digest) const {
    const std::string path = real_path(listed);
    if (const auto failure = std::ranges::find(found_.failures, path, &Failure::path);
        failure != found_.failures.end()) {
      throw InputError(failure->error.what(), failure->error.hint);
    }
    if (const auto unread = std::ranges::find(found_.unread, path, &Unread::path);
        unread != found_.unread.end()) {
      throw Damage(fmt::format("its layer `{}` can't be read: {}", listed, unread->reason));
    }
    const auto layer = std::ranges::find(found_.layers, path, &Layer::path);
    if (layer != found_.layers.end()) {
      check_whole(*layer, listed, digest);
      return *layer->tree;
    }
    if (!may_be_layer(path)) {
      throw InputError(
          fmt::format("the image's layer `{}` is named neither `layer.tar` nor by a digest", path),
          "rewrite the image with `skopeo copy` or `docker save`");
    }
    throw Damage(fmt::format("its layer `{}` is missing, encrypted or not a tar archive", listed));
  }

  Found& found_;
  const std::vector<ImageDocument>& documents_;
  std::string root_;  // empty, or ending in `/`
};

void overlay_one(Found& found, const std::vector<ImageDocument>& documents, const std::string& root,
                 Package& package, const std::string& platform) {
  ImageRoot image(found, documents, root);
  const std::string subject = root.empty() ? fmt::format("`{}`", package.path) : "it";
  const auto refuse = [&](const InputError& error) {
    if (root.empty()) {
      throw InputError(error.what(), error.hint);
    }
    image.drop_layers();
    found.unread.push_back({.path = std::string(folder_of(root)), .reason = error.what()});
  };
  try {
    if (const auto overlaid = image.overlay(platform, subject)) {
      package.container_images.push_back(*overlaid);
    }
  } catch (const Damage& damage) {
    refuse(InputError(fmt::format("{} is not a whole Docker image: {}", subject, damage.what()), kSaveAgain));
  } catch (const InputError& error) {
    refuse(error);
  }
}

}  // namespace

void overlay_images(Found& found, Package& package, const std::string& platform) {
  // Each round may uncover images that lay inside a layer.
  while (!found.documents.empty() || !found.layers.empty()) {
    const std::vector<ImageDocument> documents = std::exchange(found.documents, {});
    std::set<std::string> roots;
    for (const ImageDocument& document : documents) {
      if (is_image_index(document.path)) {
        roots.insert(document.path.substr(0, document.path.rfind('/') + 1));
      }
    }
    for (const std::string& root : roots) {
      overlay_one(found, documents, root, package, platform);
    }
    if (!roots.empty()) {
      continue;
    }
    for (const Layer& layer : std::exchange(found.layers, {})) {
      if (layer.lacks_end) {
        found.unread.push_back({.path = layer.path, .reason = "it lacks its end, and may be truncated"});
      }
      FileTree* tree = layer.tree.get();
      Found files = FileTree::flatten({&tree, 1}, "", FileTree::DanglingLinks::expected);
      files.rename("", layer.path + "/");
      found.add(std::move(files));
    }
  }
}

}  // namespace cuarch::binary

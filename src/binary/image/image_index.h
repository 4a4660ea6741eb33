// A Docker image is a list of layers, each a tar. Its archive or folder says which in one of two ways:
//
//   docker save   manifest.json   [{"Config": PATH, "RepoTags": [NAME], "Layers": [PATH, ...]}, ...]
//   OCI           index.json      {"manifests": [{"digest": DIGEST, "platform": ...}, ...]}
//                 a manifest      {"config": {"digest": DIGEST}, "layers": [{"digest": DIGEST}, ...]}
//
// The digest `sha256:HEX` is the file `blobs/sha256/HEX`. An index may list further indexes, and manifests
// that are no images, such as a build's attestations. Newer versions of Docker write both kinds of list.
#pragma once

#include <functional>
#include <optional>

#include "base/text.h"

namespace cuarch::binary {

// The list may be the last thing in a stream, so what it may refer to is told by name: `layer.tar`, or a
// digest.
bool may_be_layer(std::string_view path);
bool may_describe_image(std::string_view path);
// Whether such a file is worth keeping, from its text.
bool describes_image(std::string_view text);
// Whether a file of this name is where the reading of an image starts.
bool is_image_index(std::string_view path);

struct ListedImage {
  std::string name;      // "app:1"; may be empty
  std::string platform;  // "linux/arm64/v8"; empty if the image doesn't say
  Strings layers;        // their paths, lowest first
  Strings digests;       // one for each, as "sha256:HEX"; empty where the image has none
  Strings variables;     // as NAME=VALUE

  std::string label() const;
};

// The text of a document, by its path from the image's root.
using DocumentReader = std::function<std::optional<std::string_view>(const std::string& path)>;

// Each image once; none if the documents are about something else. Throws Damage.
std::vector<ListedImage> list_images(const DocumentReader& read);

// The one image that is left by `platform`, which may be empty. Throws InputError with the choices, in which
// `subject` names the input.
const ListedImage& choose_image(const std::vector<ListedImage>& images, const std::string& platform,
                                const std::string& subject);

}  // namespace cuarch::binary

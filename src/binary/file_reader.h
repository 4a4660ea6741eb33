// Reads one binary: a host binary with containers in it, or a bare fatbin, cubin or PTX. These throw Damage.
#pragma once

#include "binary/limits.h"
#include "binary/package.h"
#include "binary/sniff.h"
#include "binary/stream.h"

namespace cuarch::binary {

struct FileContext {
  Depth depth;
  NamePool& names;
  Budget& budget;
  unsigned threads = 1;
  bool for_size = false;  // see ReadOptions
  int zstd_level = 0;     // likewise
};

// From memory. It touches only the headers and the images that it looks into.
File read_binary(Content content, Bytes bytes, const FileContext& context);

// In one pass and bounded memory, with the same result.
File read_binary(Content content, ByteStream& stream, const FileContext& context);

}  // namespace cuarch::binary

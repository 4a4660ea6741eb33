#pragma once

#include "binary/package.h"
#include "binary/stream.h"

namespace cuarch::binary {

// An image's content, unpacked only as far as it is asked for. A thread has one at a time. Throws Damage.
class Unpacker {
 public:
  Unpacker(const Image& image, Bytes payload);
  ~Unpacker();
  Unpacker(const Unpacker&) = delete;
  Unpacker& operator=(const Unpacker&) = delete;

  uint64_t size() const { return size_; }
  // At least the first `count` bytes, or all that there are. Earlier results stay valid.
  Bytes prefix(uint64_t count);
  Bytes whole() { return prefix(size_); }

 private:
  void continue_lz4(size_t count);
  void continue_zstd(size_t count);

  Compression compression_;
  Bytes payload_;
  uint64_t size_;
  size_t done_ = 0;
  size_t consumed_ = 0;
};

// The other way. The frame lies in `buffer`.
Bytes zstd_frame(Bytes content, int level, Buffer& buffer);

}  // namespace cuarch::binary

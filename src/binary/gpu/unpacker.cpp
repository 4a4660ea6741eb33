#include "binary/gpu/unpacker.h"

#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <new>

namespace cuarch::binary {
namespace {

// Kept between images, since fresh memory costs more in page faults than unpacking does.
struct Workspace {
  Buffer buffer;
  size_t capacity = 0;
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> zstd{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

Workspace& workspace() {
  thread_local Workspace mine;
  return mine;
}

[[noreturn]] void throw_corrupt_image() {
  throw Damage("its compressed data is corrupt, or its size is wrong");
}

}  // namespace

Unpacker::Unpacker(const Image& image, Bytes payload)
    : compression_(image.compression), payload_(payload), size_(image.unpacked) {
  constexpr size_t kUsualCapacity = size_t{64} << 20;
  if (compression_ == Compression::none) {
    return;
  }
  if (compression_ == Compression::zstd) {
    const auto stated = ZSTD_getFrameContentSize(payload.data(), payload.size());
    if (stated != size_ && stated != ZSTD_CONTENTSIZE_UNKNOWN) {
      throw_corrupt_image();
    }
  }
  Workspace& space = workspace();
  if (space.capacity < size_) {
    space.capacity = std::max(size_, kUsualCapacity);
    space.buffer = make_buffer(space.capacity);
  }
}

Unpacker::~Unpacker() {
  constexpr size_t kKeepAtMost = size_t{32} << 20;
  if (done_ <= kKeepAtMost) {
    return;
  }
  workspace().buffer.reset();
  workspace().capacity = 0;
}

Bytes Unpacker::prefix(uint64_t count) {
  if (compression_ == Compression::none) {
    return payload_;
  }
  count = std::min(count, size_);
  if (count > done_) {
    if (compression_ == Compression::lz4) {
      continue_lz4(count);
    } else {
      continue_zstd(count);
    }
  }
  return {workspace().buffer.get(), done_};
}

// LZ4 can stop early, but can't resume.
void Unpacker::continue_lz4(size_t count) {
  char* out = workspace().buffer.get();
  const char* in = payload_.data();
  const int in_size = static_cast<int>(std::min<size_t>(payload_.size(), LZ4_MAX_INPUT_SIZE));
  const int wanted = static_cast<int>(count);
  const int got = count == size_ ? LZ4_decompress_safe(in, out, in_size, wanted)
                                 : LZ4_decompress_safe_partial(in, out, in_size, wanted, wanted);
  if (got != wanted) {
    throw_corrupt_image();
  }
  done_ = count;
}

void Unpacker::continue_zstd(size_t count) {
  Workspace& space = workspace();
  if (done_ == 0) {
    ZSTD_DCtx_reset(space.zstd.get(), ZSTD_reset_session_only);
  }
  ZSTD_inBuffer in{.src = payload_.data(), .size = payload_.size(), .pos = consumed_};
  ZSTD_outBuffer out{.dst = space.buffer.get(), .size = count, .pos = done_};
  const size_t status = ZSTD_decompressStream(space.zstd.get(), &out, &in);
  if (ZSTD_isError(status) != 0 || out.pos != count) {
    throw_corrupt_image();
  }
  consumed_ = in.pos;
  done_ = count;
}

Bytes zstd_frame(Bytes content, int level, Buffer& buffer) {
  thread_local const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                                ZSTD_freeCCtx);
  const size_t room = ZSTD_compressBound(content.size());
  buffer = make_buffer(room);
  const size_t size =
      ZSTD_compressCCtx(context.get(), buffer.get(), room, content.data(), content.size(), level);
  if (ZSTD_isError(size) != 0) {
    throw std::bad_alloc();
  }
  return {buffer.get(), size};
}

}  // namespace cuarch::binary

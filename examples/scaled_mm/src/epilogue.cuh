// The arithmetic that both kernels apply to their accumulators. The output's type is a run-time flag, not a
// template parameter: every thread takes the same branch, and the binary holds half as many kernels.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "scaled_mm.h"

namespace scaled_mm {

// The bits of an fp16 or a bf16.
using Bits = uint16_t;

// These two take any index: a tile may reach beyond the matrix.
__device__ __forceinline__ float scale_at(Scale scale, int index) {
  return scale.data[index < scale.size ? index : 0];
}

__device__ __forceinline__ Bits bias_at(const Problem& p, int column) {
  return p.bias != nullptr && column < p.n ? static_cast<const Bits*>(p.bias)[column] : 0;
}

__device__ __forceinline__ float widen(Bits bits, bool bf16) {
  return bf16 ? __uint_as_float(uint32_t{bits} << 16) : __half2float(__ushort_as_half(bits));
}

__device__ __forceinline__ float scaled(float sum, float scale_a, float scale_b, float bias) {
  return fmaf(sum, scale_a * scale_b, bias);
}

// Rounds two values to the output's type, the first into the low half.
__device__ __forceinline__ uint32_t narrow(float first, float second, bool bf16) {
  uint32_t pair;
  if (bf16) {
    const __nv_bfloat162 rounded = __floats2bfloat162_rn(first, second);
    memcpy(&pair, &rounded, sizeof pair);
  } else {
    const __half2 rounded = __floats2half2_rn(first, second);
    memcpy(&pair, &rounded, sizeof pair);
  }
  return pair;
}

}  // namespace scaled_mm

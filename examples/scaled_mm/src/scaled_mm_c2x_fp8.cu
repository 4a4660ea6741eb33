#include "c2x.cuh"

namespace scaled_mm {

cudaError_t launch_c2x_fp8(const Problem& problem, int multiprocessors, cudaStream_t stream) {
  return c2x::launch<cutlass::float_e4m3_t>(problem, multiprocessors, stream);
}

}  // namespace scaled_mm

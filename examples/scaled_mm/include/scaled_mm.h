// A quantised matrix product: out = scale_a * scale_b * (a @ b) + bias.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#define SCALED_MM_API __attribute__((visibility("default")))

namespace scaled_mm {

enum class Input : int { int8, fp8_e4m3 };
enum class Output : int { fp16, bf16 };

// c3x is for Hopper, on CUTLASS 3. c2x is the fallback, on the CUTLASS 2 API.
enum class Kernel : int { c3x, c2x };

// `stride` is the distance in elements between rows (for `b`: between columns). `data` and that distance
// must both be multiples of 16 bytes.
template <class Pointer>
struct Matrix {
  Pointer data = nullptr;
  int64_t stride = 0;
};

struct Scale {
  const float* data = nullptr;
  int64_t size = 1;  // 1 for the whole tensor, or one for each row of `a` or column of `b`
};

// Every pointer is to memory of the current device.
struct Problem {
  int64_t m = 0;
  int64_t n = 0;  // a multiple of 8
  int64_t k = 0;  // a multiple of 16
  Input input = Input::int8;
  Output output = Output::bf16;
  Matrix<const void*> a;  // m x k, row-major
  Matrix<const void*> b;  // k x n, column-major: the weight of a linear layer, as it is stored
  Matrix<void*> out;      // m x n, row-major
  Scale scale_a;
  Scale scale_b;
  const void* bias = nullptr;  // n values of the output's type, or null
};

// A compute capability.
struct Gpu {
  int major = 0;
  int minor = 0;
};

struct Choice {
  Kernel kernel;
  const char* group;   // in cuarch.toml
  const char* target;  // what the driver loads: "sm_90a", "compute_90"
};

// These throw std::invalid_argument for a problem that no kernel takes, and std::runtime_error where this
// build has nothing for the GPU, or CUDA fails.

// Queues the product on the stream, with the best kernel that this build has for the current device.
SCALED_MM_API void run(const Problem& problem, cudaStream_t stream = nullptr);

// The same with one kernel, whatever the plan says of this GPU: the driver has the last word.
SCALED_MM_API void run_with(Kernel kernel, const Problem& problem, cudaStream_t stream = nullptr);

// What `run` uses on that GPU. It needs no GPU to answer.
SCALED_MM_API Choice choose(Input input, Gpu gpu);

SCALED_MM_API Gpu current_gpu();

}  // namespace scaled_mm

// `run` for callers without C++, such as ctypes. Returns null, or a message that lasts until this thread's
// next call.
extern "C" SCALED_MM_API const char* scaled_mm_run(const scaled_mm::Problem* problem, cudaStream_t stream);

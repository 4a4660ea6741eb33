#pragma once

#include <cstdint>

// One tile of a matrix product: c[m][n] is the sum over k of a[m][k] * b[n][k].
constexpr int kM = 64;
constexpr int kN = 8;
constexpr int kK = 32;

// These launch on the default stream. All pointers are to device memory.
void tile_wgmma(const int8_t* a, const int8_t* b, int32_t* c);
void tile_plain(const int8_t* a, const int8_t* b, int32_t* c);

// Rounds each pair of floats to two 4-bit floats (e2m1) in one byte, the first in the low half.
void pack_fp4(const float* values, uint8_t* packed, int pairs);

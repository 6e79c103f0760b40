// The elements of the arrays that NVIDIA's libraries take.
#pragma once

#include <library_types.h>

#include <cmath>
#include <complex>
#include <cstdlib>
#include <cstring>

#include "narrow_float.h"

namespace cuda_standin {

inline size_t BytesOf(cudaDataType type) {
  if (type == CUDA_C_64F) return 16;
  if (type == CUDA_R_64F || type == CUDA_C_32F) return 8;
  if (type == CUDA_R_32F || type == CUDA_R_32I) return 4;
  return type == CUDA_R_16F || type == CUDA_R_16BF ? 2 : 1;
}

template <typename T>
T Read(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

// Its bits are those of a half whose exponent is 8 less, and it has no infinity.
inline float FromE4M3(uint32_t bits) {
  return (bits & 0x7F) == 0x7F ? NAN : 256 * FromHalf((bits & 0x80) << 8 | (bits & 0x7F) << 7);
}

inline double ReadNumber(const void* address, cudaDataType type) {
  switch (type) {
    case CUDA_R_64F:
      return Read<double>(address);
    case CUDA_R_32F:
      return Read<float>(address);
    case CUDA_R_16F:
      return FromHalf(Read<uint16_t>(address));
    case CUDA_R_16BF:
      return FromBFloat(Read<uint16_t>(address));
    case CUDA_R_8F_E4M3:
      return FromE4M3(Read<uint8_t>(address));
    case CUDA_R_8F_E5M2:
      return FromHalf(Read<uint8_t>(address) << 8);
    case CUDA_R_8I:
      return Read<int8_t>(address);
    default:
      return Read<int32_t>(address);
  }
}

// An integer saturates.
inline void WriteNumber(void* address, cudaDataType type, double value) {
  const auto write = [&](auto bits) { std::memcpy(address, &bits, sizeof(bits)); };
  const auto single = static_cast<float>(value);
  if (type == CUDA_R_64F) return write(value);
  if (type == CUDA_R_32F) return write(single);
  if (type == CUDA_R_32I)
    return write(static_cast<int32_t>(std::fmin(std::fmax(value, INT32_MIN), INT32_MAX)));
  write(static_cast<uint16_t>(type == CUDA_R_16F ? ToHalf(single) : ToBFloat(single)));
}

using Complex = std::complex<double>;

// These two take real types as well.
inline Complex ReadComplex(const std::byte* address, cudaDataType type) {
  if (type == CUDA_C_32F) return Read<std::complex<float>>(address);
  return type == CUDA_C_64F ? Read<Complex>(address) : ReadNumber(address, type);
}

inline void WriteComplex(std::byte* address, cudaDataType type, Complex value) {
  if (type != CUDA_C_32F && type != CUDA_C_64F) return WriteNumber(address, type, value.real());
  const cudaDataType part = type == CUDA_C_32F ? CUDA_R_32F : CUDA_R_64F;
  WriteNumber(address, part, value.real());
  WriteNumber(address + BytesOf(part), part, value.imag());
}

// NVIDIA does not say whether a fused ReLU keeps a NaN.
inline bool ReluKeepsNan() {
  const char* setting = std::getenv("CUDA_STANDIN_RELU_KEEPS_NAN");
  return setting != nullptr && *setting == '1';
}

inline double Relu(double value, bool keeps_nan) {
  return value > 0 || (keeps_nan && value != value) ? value : 0;
}

}  // namespace cuda_standin

// The choice between the copies of a kernel that are compiled for each instruction set.
//
// A header `x_kernels.hpp` declares a struct of function pointers. `x_kernels.cpp` includes
// target.hpp, writes the functions once and fills the struct with NEARPLANE_EXPORT_KERNELS.
// Any other code then calls `simd::kernels<XKernels>().function(...)`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nearplane::simd {

enum class Isa { baseline, avx2, avx512, neon, neon_dot };

Isa active_isa();
std::string_view isa_name(Isa isa);
// Those that were compiled and that this CPU runs, narrowest first.
std::vector<std::string> supported_isas();
void set_isa(std::string_view name);

// Defined by NEARPLANE_EXPORT_KERNELS.
template <class Table, Isa kIsa>
const Table& compiled_kernels();

template <class Table>
const Table& kernels() {
  [[maybe_unused]] const Isa isa = active_isa();
#ifdef NEARPLANE_HAS_AVX512
  if (isa == Isa::avx512) return compiled_kernels<Table, Isa::avx512>();
#endif
#ifdef NEARPLANE_HAS_AVX2
  if (isa == Isa::avx2) return compiled_kernels<Table, Isa::avx2>();
#endif
#ifdef NEARPLANE_HAS_NEON_DOT
  if (isa == Isa::neon_dot) return compiled_kernels<Table, Isa::neon_dot>();
#endif
#if defined(__x86_64__)
  return compiled_kernels<Table, Isa::baseline>();
#else
  return compiled_kernels<Table, Isa::neon>();
#endif
}

}  // namespace nearplane::simd

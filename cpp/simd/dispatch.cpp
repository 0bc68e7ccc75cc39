#include "simd/dispatch.hpp"

#include <atomic>
#include <stdexcept>

#if defined(NEARPLANE_HAS_NEON_DOT) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace nearplane::simd {
namespace {

std::vector<Isa> detect() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  std::vector<Isa> found{Isa::baseline};
  // These also check that the operating system saves the wide registers.
  [[maybe_unused]] const bool avx2 = __builtin_cpu_supports("avx2") &&
                                     __builtin_cpu_supports("fma") &&
                                     __builtin_cpu_supports("bmi2");
#else
  std::vector<Isa> found{Isa::neon};
#endif
#ifdef NEARPLANE_HAS_AVX2
  if (avx2) found.push_back(Isa::avx2);
#endif
#ifdef NEARPLANE_HAS_AVX512
  // Every CPU with VNNI and these three has F and CD too.
  if (avx2 && __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    found.push_back(Isa::avx512);
  }
#endif
#if defined(NEARPLANE_HAS_NEON_DOT) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) found.push_back(Isa::neon_dot);
#elif defined(NEARPLANE_HAS_NEON_DOT) && defined(__APPLE__)
  found.push_back(Isa::neon_dot);
#endif
  return found;
}

const std::vector<Isa> supported = detect();
std::atomic<Isa> active{supported.back()};

}  // namespace

Isa active_isa() { return active.load(std::memory_order_relaxed); }

std::string_view isa_name(Isa isa) {
  constexpr std::string_view kNames[] = {"baseline", "avx2", "avx512", "neon", "neon_dot"};
  return kNames[static_cast<int>(isa)];
}

std::vector<std::string> supported_isas() {
  std::vector<std::string> names;
  for (const Isa isa : supported) names.emplace_back(isa_name(isa));
  return names;
}

void set_isa(std::string_view name) {
  for (const Isa isa : supported) {
    if (isa_name(isa) == name) return active.store(isa);
  }
  throw std::invalid_argument("unsupported instruction set");
}

}  // namespace nearplane::simd

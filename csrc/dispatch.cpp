#include "dispatch.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>

namespace fastpalm {
namespace {

constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};

Isa fastest_isa() {
#ifdef __x86_64__
  __builtin_cpu_init();
  // Every CPU with these two has F16C as well.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::baseline;
  const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return wide ? Isa::avx512 : Isa::avx2;
#else
  return Isa::baseline;
#endif
}

std::atomic<Isa> active{fastest_isa()};

}  // namespace

Isa active_isa() { return active.load(std::memory_order_relaxed); }

std::string active_isa_name() { return kNames[int(active_isa())]; }

std::vector<std::string> supported_isa_names() { return {kNames, kNames + int(fastest_isa()) + 1}; }

void use_isa(const std::string& name) {
  const auto names = supported_isa_names();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    throw std::invalid_argument("this CPU has no instruction set named '" + name + "'");
  }
  active = Isa(found - names.begin());
}

}  // namespace fastpalm

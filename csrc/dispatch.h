// Run-time choice of instruction set.
//
// A file named *.simd.cpp is compiled once for each set, and keeps all its code inside
// `namespace fastpalm::FASTPALM_ISA`. A header declares its entry points, inside `fastpalm`, with
// FASTPALM_DECLARE(void name(int)), and other files call FASTPALM_DISPATCH(name)(1).
//
// The linker merges inline functions across files, so a SIMD file must leave none of the standard
// library's out of line, nor have globals that need constructing. tests/csrc/test_build.py checks.
#pragma once

#include <string>
#include <vector>

namespace fastpalm {

enum class Isa { baseline, avx2, avx512 };

Isa active_isa();
std::string active_isa_name();
std::vector<std::string> supported_isa_names();  // fastest last
void use_isa(const std::string& name);

// clang-format off
#ifdef __x86_64__
#define FASTPALM_DECLARE(...)         \
  namespace baseline { __VA_ARGS__; } \
  namespace avx2 { __VA_ARGS__; }     \
  namespace avx512 { __VA_ARGS__; }   \
  static_assert(true)
#define FASTPALM_DISPATCH(name)                                        \
  (fastpalm::active_isa() == fastpalm::Isa::avx512 ? fastpalm::avx512::name \
   : fastpalm::active_isa() == fastpalm::Isa::avx2 ? fastpalm::avx2::name   \
                                                   : fastpalm::baseline::name)
#else
#define FASTPALM_DECLARE(...) namespace baseline { __VA_ARGS__; } static_assert(true)
#define FASTPALM_DISPATCH(name) fastpalm::baseline::name
#endif
// clang-format on

}  // namespace fastpalm

// Highway, for a file that has set HWY_TARGET_INCLUDE to its own path. That file is compiled once per instruction set,
// so this header has no include guard.

// On x86 that leaves SSE2, AVX2 and AVX-512. The variants in between gain these kernels nothing. ARM keeps NEON, as
// vectors of a size that is only known at run time cannot form arrays.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | HWY_RVV)
#endif

#include <hwy/foreach_target.h>
#include <hwy/highway.h>

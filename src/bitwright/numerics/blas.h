// OpenBLAS, for this folder's sources only.
#pragma once

#include <cblas.h>

extern "C" {
// NOLINTBEGIN(readability-identifier-naming): LAPACK's Fortran interface, with the lengths of its strings last
void ssfrk_(const char* form, const char* triangle, const char* transpose, const int* n, const int* k,
            const float* alpha, const float* a, const int* lda, const float* beta, float* c, size_t, size_t, size_t);
void stfttr_(const char* form, const char* triangle, const int* n, const float* packed, float* a, const int* lda,
             int* info, size_t, size_t);
void strttf_(const char* form, const char* triangle, const int* n, const float* a, const int* lda, float* packed,
             int* info, size_t, size_t);
void spotrf_(const char* triangle, const int* n, float* a, const int* lda, int* info, size_t);
// NOLINTEND(readability-identifier-naming)
}

namespace bitwright {

/// OpenBLAS's results depend on its number of threads, so each call runs on one, and layers run side by side.
inline void use_one_blas_thread() {
  static const bool done = (openblas_set_num_threads(1), true);
  static_cast<void>(done);
}

}  // namespace bitwright

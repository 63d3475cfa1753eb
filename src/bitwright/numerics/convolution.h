// Convolution and max pooling for training, on [image, channel, row, column] arrays. The results are the same on any
// number of threads.
#pragma once

#include "bitwright/numerics/parallel.h"

namespace bitwright {

/// Output o reads the inputs at o * stride + k * dilation - pad, for each k below `kernel`.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;
};

/// The weight is [output channel, input channel of its group, kernel row, kernel column].
struct Convolution {
  int64_t images;
  int64_t input_channels;
  int64_t output_channels;
  int64_t groups;
  WindowAxis rows;
  WindowAxis columns;
};

/// `bias` may be null.
void convolve(const Convolution& shape, const float* x, const float* w, const float* bias, float* y,
              const Parallel& parallel = {});
void input_gradient(const Convolution& shape, const float* dy, const float* w, float* dx,
                    const Parallel& parallel = {});
void weight_gradient(const Convolution& shape, const float* x, const float* dy, float* dw,
                     const Parallel& parallel = {});

/// Each window's gradient goes to the first of its largest elements.
void max_pool_gradient(int64_t planes, const WindowAxis& rows, const WindowAxis& columns, const float* x,
                       const float* dy, float* dx, const Parallel& parallel = {});

}  // namespace bitwright

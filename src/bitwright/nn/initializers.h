// First values for parameters, and the generator behind all that is random in modules.
#pragma once

#include <functional>

#include "bitwright/base/tensor.h"

namespace bitwright::nn {

/// Restarts the process's one generator, which initializers and dropout draw from. It starts as after seed(0).
void seed(uint64_t value);
/// Its next number, below 2^62.
int64_t draw_seed();

/// Gives float32 values of a shape.
using Initializer = std::function<Tensor(const Shape&)>;

/// Calls `initializer`, and checks the shape of what it gives.
Tensor initial_values(const Initializer& initializer, const Shape& shape);

namespace init {

/// Which n scales the values: the elements over the size of axis 0, over that of axis 1, or the mean of the two.
enum class Fan : uint8_t { In, Out, Average };

Initializer constant(float value);
Initializer uniform(float min = 0, float max = 1);
Initializer gauss(float mean = 0, float deviation = 1);
/// Uniform within sqrt(3 / n) of zero.
Initializer xavier(Fan fan = Fan::In);
/// Normal with a deviation of sqrt(2 / n).
Initializer msra(Fan fan = Fan::In);
/// Each square kernel in the last two axes interpolates linearly, as for upsampling by a ConvTranspose.
Initializer bilinear();
/// Uniform and positive, and each slice along axis 0 sums to 1.
Initializer positive_unitball();

}  // namespace init
}  // namespace bitwright::nn

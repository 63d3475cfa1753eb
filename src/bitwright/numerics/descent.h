// One step of gradient descent on one parameter.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace bitwright {

/// With g = gradient + l2 * w + l1 * sign(w):
///   SGD:  v = rate * g + momentum * v, and w -= v.
///   Adam: m and v are moving means of g and g^2, by `momentum` and `momentum2`, and at step t
///         w -= rate * sqrt(1 - momentum2^t) / (1 - momentum^t) * m / (sqrt(v) + epsilon).
struct Descent {
  enum class Kind : uint8_t { Sgd, Adam };

  Kind kind = Kind::Adam;
  float rate = 0.001F;
  float momentum = 0.9F;
  float momentum2 = 0.999F;
  float epsilon = 1e-8F;
  float l1 = 0;
  float l2 = 0;
};

/// What descend() remembers of a parameter. It starts empty.
struct Momenta {
  std::vector<float> first;
  std::vector<float> second;
  int64_t steps = 0;
};

void descend(std::span<float> values, std::span<const float> gradient, const Descent& descent, Momenta& momenta);

}  // namespace bitwright

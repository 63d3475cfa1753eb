#include "bitwright/nn/initializers.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "bitwright/base/random.h"
#include "bitwright/base/text.h"
#include "bitwright/nn/checks.h"

namespace bitwright::nn {
namespace {

std::mutex generator_mutex;
Random generator(0);

template <class Draw>
std::vector<float> drawn(const Shape& shape, Draw draw) {
  Random random(draw_seed());
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = draw(random);
  return values;
}

float fan_of(const Shape& shape, init::Fan fan) {
  const auto count = static_cast<float>(element_count(shape));
  if (shape.size() < 2 || count == 0) {
    throw usage_error("xavier and msra need two or more axes, none of them empty, not the shape {}", to_text(shape));
  }
  const float in = count / static_cast<float>(shape[0]);
  const float out = count / static_cast<float>(shape[1]);
  return fan == init::Fan::In ? in : fan == init::Fan::Out ? out : (in + out) / 2;
}

}  // namespace

void seed(uint64_t value) {
  const std::scoped_lock lock(generator_mutex);
  generator = Random(value);
}

int64_t draw_seed() {
  const std::scoped_lock lock(generator_mutex);
  return static_cast<int64_t>(generator.next() >> 2U);
}

namespace init {

Initializer constant(float value) {
  return [=](const Shape& shape) { return Tensor(shape, std::vector(element_count(shape), value)); };
}

Initializer uniform(float min, float max) {
  require_within("uniform: min", min, -INFINITY);
  require_within("uniform: max", max, min);
  return [=](const Shape& shape) {
    return Tensor(shape, drawn(shape, [&](Random& random) { return min + (max - min) * random.uniform(); }));
  };
}

Initializer gauss(float mean, float deviation) {
  require_within("gauss: mean", mean, -INFINITY);
  require_within("gauss: deviation", deviation, 0);
  return [=](const Shape& shape) {
    return Tensor(shape, drawn(shape, [&](Random& random) { return mean + deviation * random.normal(); }));
  };
}

Initializer xavier(Fan fan) {
  return [=](const Shape& shape) {
    const float limit = std::sqrt(3 / fan_of(shape, fan));
    return uniform(-limit, limit)(shape);
  };
}

Initializer msra(Fan fan) {
  return [=](const Shape& shape) { return gauss(0, std::sqrt(2 / fan_of(shape, fan)))(shape); };
}

Initializer bilinear() {
  return [](const Shape& shape) {
    if (shape.size() < 2 || shape.back() != shape[shape.size() - 2]) {
      throw usage_error("bilinear needs a square kernel in the last two axes, not the shape {}", to_text(shape));
    }
    const int64_t size = shape.back();
    const auto tent = [side = static_cast<float>(size)](int64_t at) {
      return 1 - std::abs(static_cast<float>(at) - (side - 1) / 2) / std::ceil(side / 2);
    };
    std::vector<float> values(element_count(shape));
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = tent(i % size) * tent(i / size % size);
    return Tensor(shape, std::move(values));
  };
}

Initializer positive_unitball() {
  return [](const Shape& shape) {
    std::vector<float> values = drawn(shape, [](Random& random) { return 1 - random.uniform(); });
    const int64_t length = shape.empty() ? 1 : element_count({shape.begin() + 1, shape.end()});
    for (auto slice = values.begin(); slice != values.end(); slice += length) {
      const double total = std::accumulate(slice, slice + length, 0.0);
      std::for_each(slice, slice + length, [&](float& value) { value = static_cast<float>(value / total); });
    }
    return Tensor(shape, std::move(values));
  };
}

}  // namespace init

Tensor initial_values(const Initializer& initializer, const Shape& shape) {
  if (!initializer) throw usage_error("an initializer is empty");
  Tensor values = initializer(shape);
  if (values.shape() != shape) {
    throw usage_error("an initializer gave the shape {} when asked for {}", to_text(values.shape()), to_text(shape));
  }
  return values;
}

}  // namespace bitwright::nn

#include "bitwright/data/variations.h"

#include <cmath>

#include "bitwright/base/random.h"

namespace bitwright {
namespace {

/// An array as [outer, rows, columns, inner].
struct Picture {
  int64_t outer;
  int64_t rows;
  int64_t columns;
  int64_t inner;
};

std::optional<Picture> picture_of(const Sample& sample) {
  if (sample.size() != 1 || sample[0].dtype() != DType::Float32 || sample[0].rank() != 4) return {};
  const Shape& s = sample[0].shape();
  const auto fits = [](int64_t channels, int64_t rows, int64_t columns) {
    return (channels == 1 || channels == 3) && std::min(rows, columns) >= 16;
  };
  if (fits(s[1], s[2], s[3])) return Picture{s[0] * s[1], s[2], s[3], 1};
  if (fits(s[3], s[1], s[2])) return Picture{s[0], s[1], s[2], s[3]};
  return {};
}

/// A place on an axis, `share` of the way from `index` to the next.
struct Place {
  int64_t index;
  float share;
};

/// Where each index of an axis comes from after a zoom and a shift of up to an eighth, with the edges reflected.
std::vector<Place> moved(int64_t size, float zoom, bool mirrors, Random& random) {
  const auto last = static_cast<float>(size - 1);
  const float centre = last * (0.375F + random.uniform() / 4);
  const float step = (mirrors ? -1 : 1) * (0.9F + random.uniform() / 5) / zoom;
  std::vector<Place> sources;
  for (int64_t i = 0; i < size; ++i) {
    const float source = std::abs(std::remainder(centre + (static_cast<float>(i) - last / 2) * step, 2 * last));
    const int64_t index = std::min(static_cast<int64_t>(source), size - 2);
    sources.push_back({index, source - static_cast<float>(index)});
  }
  return sources;
}

/// Paints the rectangle between a random corner and `height` by `width` further with a moved `source`.
void paint(std::span<float> canvas, const Picture& picture, const Tensor& source, int64_t height, int64_t width,
           Random& random) {
  const float zoom = 0.7F + random.uniform() * 0.8F;
  const std::vector<Place> rows = moved(picture.rows, zoom, false, random);
  const std::vector<Place> columns = moved(picture.columns, zoom, random.below(2) == 0, random);
  const auto top = static_cast<int64_t>(random.below(picture.rows - height + 1));
  const auto left = static_cast<int64_t>(random.below(picture.columns - width + 1));
  const std::span<const float> pixels = source.values<float>();
  for (int64_t plane = 0; plane < picture.outer * picture.inner; ++plane) {
    const auto at = [&](int64_t row, int64_t column) {
      return ((plane / picture.inner * picture.rows + row) * picture.columns + column) * picture.inner +
             plane % picture.inner;
    };
    const auto along = [&](int64_t row, Place column) {
      return std::lerp(pixels[at(row, column.index)], pixels[at(row, column.index + 1)], column.share);
    };
    for (int64_t row = top; row < top + height; ++row) {
      const auto [above, share] = rows[row];
      for (int64_t column = left; column < left + width; ++column) {
        canvas[at(row, column)] = std::lerp(along(above, columns[column]), along(above + 1, columns[column]), share);
      }
    }
  }
}

Sample varied(const Sample& sample, const Sample& other, Random& random) {
  const std::optional<Picture> picture = picture_of(sample);
  if (!picture) return sample;
  std::vector<float> canvas(sample[0].size());
  paint(canvas, *picture, sample[0], picture->rows, picture->columns, random);
  if (other[0].shape() == sample[0].shape()) {
    const auto height = static_cast<int64_t>(random.below(picture->rows));
    paint(canvas, *picture, other[0], height, static_cast<int64_t>(random.below(picture->columns)), random);
  }
  return {Tensor(sample[0].shape(), std::move(canvas))};
}

}  // namespace

Samples with_variations(const Samples& samples, size_t count, uint64_t seed) {
  if (samples.count == 0 || samples.count >= count || !picture_of(samples.read(0))) return samples;
  const auto read = [samples, seed](size_t index) {
    if (index < samples.count) return samples.read(index);
    Random random(Random(seed).next() + index);
    const Sample other = samples.read(random.below(samples.count));
    return varied(samples.read(index % samples.count), other, random);
  };
  return {count, read, [samples](size_t index) { return samples.name(index % samples.count); }};
}

}  // namespace bitwright

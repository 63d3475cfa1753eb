#include "bitwright/data/image.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

namespace bitwright {
namespace {

/// 1 to 8, where 1 is upright. Damaged EXIF data counts as none.
unsigned orientation_in(std::string_view exif) {
  const bool big_endian = exif.starts_with("MM");
  const auto number = [&](size_t offset, size_t width) {
    unsigned value = 0;
    if (offset + width > exif.size()) return value;
    for (size_t i = 0; i < width; ++i) {
      value = value << 8U | static_cast<uint8_t>(exif[offset + (big_endian ? i : width - 1 - i)]);
    }
    return value;
  };
  constexpr unsigned kOrientationTag = 0x0112;
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, 2);
  }
  return 1;
}

constexpr int kWeightBits = 22;
constexpr int32_t kHalf = 1 << (kWeightBits - 1);

uint8_t to_pixel(int32_t sum) { return std::min(sum >> kWeightBits, 255); }

/// The source pixels that make one result pixel, along one axis.
struct Taps {
  int64_t first = 0;
  std::vector<int32_t> weights;
};

Taps taps_at(int64_t index, int64_t source, double step) {
  const double centre = (static_cast<double>(index) + 0.5) * step;
  const double reach = std::max(step, 1.0);
  const int64_t first = std::max<int64_t>(0, std::llround(centre - reach));
  const int64_t end = std::min<int64_t>(source, std::llround(centre + reach));
  const auto height = [&](int64_t i) {
    return std::max(0.0, 1 - std::abs(static_cast<double>(i) + 0.5 - centre) / reach);
  };
  double total = 0;
  for (int64_t i = first; i < end; ++i) total += height(i);
  Taps taps{first, std::vector<int32_t>(end - first)};
  for (int64_t i = first; i < end; ++i) {
    taps.weights[i - first] = static_cast<int32_t>(std::lround(height(i) / total * (1 << kWeightBits)));
  }
  return taps;
}

std::vector<Taps> taps_along(int64_t source, int64_t scaled, int64_t window) {
  // An odd margin is halved to the even side, as in torchvision's centre crop.
  const int64_t start = std::llrint(static_cast<double>(scaled - window) / 2);
  const double step = static_cast<double>(source) / static_cast<double>(scaled);
  std::vector<Taps> taps;
  for (int64_t i = start; i < start + window; ++i) taps.push_back(taps_at(i, source, step));
  return taps;
}

template <int Channels>
void filter_row(const uint8_t* in, const std::vector<Taps>& columns, uint8_t* out) {
  for (const Taps& taps : columns) {
    std::array<int32_t, Channels> sums{};
    const uint8_t* pixel = in + taps.first * Channels;
    for (const int32_t weight : taps.weights) {
#pragma GCC unroll 3
      for (int32_t& sum : sums) sum += weight * *pixel++;
    }
#pragma GCC unroll 3
    for (const int32_t sum : sums) *out++ = to_pixel(sum + kHalf);
  }
}

/// Mixes `Count` neighbouring bytes of the rows that start at `in`. A fixed count lets the compiler vectorise.
template <int Count>
void mix_rows(const uint8_t* in, size_t stride, std::span<const int32_t> weights, uint8_t* __restrict out) {
  std::array<int32_t, Count> sums{};
  for (const int32_t weight : weights) {
    for (int i = 0; i < Count; ++i) sums[i] += weight * in[i];
    in += stride;
  }
  for (int i = 0; i < Count; ++i) out[i] = to_pixel(sums[i] + kHalf);
}

}  // namespace

Image upright(Image image, std::string_view exif) {
  const unsigned orientation = orientation_in(exif);
  if (orientation < 2 || orientation > 8) return image;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const auto [height, width] = image.extent;
  Image result(transposed ? Extent{width, height} : image.extent, image.channels);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const uint8_t* pixel = image.at(from_bottom ? height - 1 - y : y, from_right ? width - 1 - x : x);
      std::copy_n(pixel, image.channels, transposed ? result.at(x, y) : result.at(y, x));
    }
  }
  return result;
}

Image to_grey(const Image& image) {
  Image grey(image.extent, 1);
  for (size_t i = 0; i < grey.pixels.size(); ++i) {
    const uint8_t* rgb = &image.pixels[3 * i];
    grey.pixels[i] = (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) / 65536;
  }
  return grey;
}

Image resize(const Image& image, Extent scaled, Extent window) {
  if (scaled == image.extent && window == scaled) return image;
  const std::vector<Taps> rows = taps_along(image.extent.height, scaled.height, window.height);
  const std::vector<Taps> columns = taps_along(image.extent.width, scaled.width, window.width);

  const int64_t top = rows.front().first;
  const int64_t bottom = rows.back().first + std::ssize(rows.back().weights);
  Image narrow({bottom - top, window.width}, image.channels);
  const auto filter = image.channels == 3 ? filter_row<3> : filter_row<1>;
  for (int64_t y = top; y < bottom; ++y) filter(image.at(y), columns, narrow.at(y - top));

  constexpr int kBlock = 32;
  Image result(window, image.channels);
  const size_t stride = window.width * image.channels;
  for (int64_t y = 0; y < window.height; ++y) {
    const uint8_t* in = narrow.at(rows[y].first - top);
    size_t i = 0;
    for (; i + kBlock <= stride; i += kBlock) mix_rows<kBlock>(in + i, stride, rows[y].weights, result.at(y) + i);
    for (; i < stride; ++i) mix_rows<1>(in + i, stride, rows[y].weights, result.at(y) + i);
  }
  return result;
}

Image letterbox(const Image& image, Extent box) {
  constexpr uint8_t kGrey = 114;
  const auto height = static_cast<double>(image.extent.height);
  const auto width = static_cast<double>(image.extent.width);
  const double factor = std::min(static_cast<double>(box.height) / height, static_cast<double>(box.width) / width);
  const Extent inner{std::max(1L, std::lrint(height * factor)), std::max(1L, std::lrint(width * factor))};
  const Image small = resize(image, inner, inner);
  Image result(box, image.channels, kGrey);
  for (int64_t y = 0; y < inner.height; ++y) {
    std::copy_n(small.at(y), inner.width * image.channels,
                result.at((box.height - inner.height) / 2 + y, (box.width - inner.width) / 2));
  }
  return result;
}

}  // namespace bitwright

#include "bitwright/ir/patches.h"

#include "bitwright/base/random.h"

namespace bitwright {
namespace {

/// One spatial axis of a window over a given input.
struct Axis {
  int64_t size;
  int64_t step;  ///< Between neighbouring elements in memory.
  int64_t outputs;
  int64_t pad;
};

std::vector<Axis> axes_of(const Window& window, const Shape& shape) {
  const size_t rank = window.kernel.size();
  std::vector<Axis> axes(rank);
  int64_t step = window.channels_last ? window.channels : 1;
  for (size_t i = rank; i-- > 0;) {
    const int64_t size = shape[i + (window.channels_last ? 1 : 2)];
    const int64_t stride = window.strides[i];
    const int64_t reach = (window.kernel[i] - 1) * window.dilations[i] + 1;
    const int64_t pads = window.same_padding ? 0 : window.pads[i] + window.pads[rank + i];
    int64_t outputs = window.transposed ? (size - 1) * stride + reach - pads : (size + pads - reach) / stride + 1;
    int64_t pad = window.same_padding ? 0 : window.pads[i];
    if (window.same_padding) {
      outputs = window.transposed ? size * stride : (size + stride - 1) / stride;
      pad = std::max<int64_t>(window.transposed ? reach - stride : (outputs - 1) * stride + reach - size, 0) / 2;
    }
    axes[i] = {size, step, std::max<int64_t>(outputs, 0), pad};
    step *= size;
  }
  return axes;
}

/// Where a kernel position reads within one image; -1 in the padding.
int64_t offset_of(const Window& window, const std::vector<Axis>& axes, int64_t position, int64_t tap) {
  int64_t offset = 0;
  for (size_t i = axes.size(); i-- > 0;) {
    const int64_t output = position % axes[i].outputs;
    const int64_t shift = tap % window.kernel[i] * window.dilations[i] - axes[i].pad;
    int64_t at = output * window.strides[i] + shift;
    if (window.transposed) at = (output - shift) % window.strides[i] == 0 ? (output - shift) / window.strides[i] : -1;
    if (at < 0 || at >= axes[i].size) return -1;
    offset += at * axes[i].step;
    position /= axes[i].outputs;
    tap /= window.kernel[i];
  }
  return offset;
}

/// How many patches an input of this shape has; 0 if the window does not fit it.
int64_t patch_count(const Window& window, const Shape& shape) {
  const int64_t total = element_count(shape);
  if (window.kernel.empty()) return total % window.channels == 0 ? total / window.channels : 0;
  if (shape.size() != window.kernel.size() + 2 || (window.channels_last ? shape.back() : shape[1]) != window.channels) {
    return 0;
  }
  int64_t count = total == 0 ? 0 : shape[0];
  for (const Axis& axis : axes_of(window, shape)) count *= axis.outputs;
  return count;
}

}  // namespace

void append_patches(const Window& window, const Shape& shape, std::span<const float> values, int64_t wanted,
                    uint64_t seed, std::vector<float>& out) {
  const int64_t total = patch_count(window, shape);
  const int64_t count = std::min(wanted, total);
  if (count == 0) return;
  const std::vector<Axis> axes = axes_of(window, shape);
  const int64_t images = axes.empty() ? total : shape[0];
  const int64_t image_size = std::ssize(values) / images;
  const int64_t channel_step = window.channels_last ? 1 : image_size / window.channels;
  const int64_t taps = element_count(window.kernel);
  const int64_t depth = window.channels / window.groups;

  Random random(seed);
  std::vector<int64_t> starts(count * taps);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = i * total / count;
    const int64_t patch = first + static_cast<int64_t>(random.below((i + 1) * total / count - first));
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t offset = offset_of(window, axes, patch % (total / images), tap);
      starts[i * taps + tap] = offset < 0 ? -1 : patch / (total / images) * image_size + offset;
    }
  }

  // Planes are read a few at a time, so that they stay in the cache while every patch takes from them.
  const int64_t planes = window.channels_last ? window.channels : 16;
  std::vector<int64_t> columns(window.channels);
  for (int64_t c = 0; c < window.channels; ++c) columns[c] = c / depth * taps * depth + c % depth;
  const size_t old_size = out.size();
  out.resize(old_size + count * taps * window.channels);
  for (int64_t first = 0; first < window.channels; first += planes) {
    const int64_t end = std::min(first + planes, window.channels);
    for (int64_t i = 0; i < count * taps; ++i) {
      if (starts[i] < 0) continue;
      const float* from = &values[starts[i]];
      float* to = &out[old_size + i / taps * taps * window.channels + i % taps * depth];
      for (int64_t c = first; c < end; ++c) to[columns[c]] = from[c * channel_step];
    }
  }
}

}  // namespace bitwright

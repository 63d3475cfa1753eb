#include "bitwright/nn/window.h"

#include "bitwright/base/text.h"
#include "bitwright/nn/checks.h"

namespace bitwright::nn {
namespace {

using Sides = std::array<int64_t, 4>;

template <class Array>
std::vector<int64_t> listed(const Array& sizes) {
  return {sizes.begin(), sizes.end()};
}

int64_t extent(const Window& window, size_t axis) { return (window.kernel[axis] - 1) * window.dilation[axis] + 1; }

void spread(int64_t total, size_t axis, Sides& sides) {
  sides[axis] = std::max<int64_t>(total, 0) / 2;
  sides[axis + 2] = std::max<int64_t>(total, 0) - sides[axis];
}

Attributes without_padding(const Window& window) {
  Attributes attributes{{"kernel_shape", listed(window.kernel)}, {"strides", listed(window.stride)}};
  if (window.dilation != Size2{1, 1}) attributes.emplace_back("dilations", listed(window.dilation));
  return attributes;
}

}  // namespace

void Window::check(const std::string& type) const {
  for (const int64_t size : kernel) require_size(type + ": the kernel size", size);
  for (const int64_t size : stride) require_size(type + ": the stride", size);
  for (const int64_t size : dilation) require_size(type + ": the dilation", size);
  for (const int64_t size : padding.sides) require_within(type + ": the padding", static_cast<double>(size), 0, 65536);
  if (padding.same && padding.sides != Sides{}) throw usage_error("{}: padding is either 'same' or explicit", type);
}

Attributes Window::attributes(const Shape& input) const {
  Attributes result = without_padding(*this);
  Sides sides = padding.sides;
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t size = input.empty() ? -1 : input[axis + 2];
    if (padding.same && size < 0 && stride[axis] > 1) {
      result.emplace_back("auto_pad", std::string("SAME_UPPER"));
      return result;
    }
    // The last window starts this far before the input's end.
    const int64_t rest = size < 0 ? 1 : (size - 1) % stride[axis] + 1;
    if (padding.same) spread(extent(*this, axis) - rest, axis, sides);
    if (size >= 0 && size + sides[axis] + sides[axis + 2] < extent(*this, axis)) {
      throw error("its window of {} by {} does not fit into its input of shape {}", extent(*this, 0), extent(*this, 1),
                  to_text(to_dims(input)));
    }
  }
  result.emplace_back("pads", listed(sides));
  return result;
}

Attributes Window::transposed_attributes() const {
  Attributes result = without_padding(*this);
  Sides sides = padding.sides;
  Size2 added{};
  for (size_t axis = 0; padding.same && axis < 2; ++axis) {
    spread(extent(*this, axis) - stride[axis], axis, sides);
    added[axis] = std::max<int64_t>(stride[axis] - extent(*this, axis), 0);
  }
  result.emplace_back("pads", listed(sides));
  if (added != Size2{}) result.emplace_back("output_padding", listed(added));
  return result;
}

}  // namespace bitwright::nn

#include "bitwright/data/preprocessing.h"

#include <algorithm>
#include <cmath>

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

constexpr int64_t kLongestSide = 10'000;

/// "N" or "HxW".
std::optional<Extent> parse_extent(std::string_view option, const std::string& text) {
  if (text.empty()) return std::nullopt;
  const std::vector<std::string> parts = split(lower_case(text), 'x');
  const auto side = [&](std::string_view digits) {
    const int64_t size = number_in<int64_t>(digits).value_or(0);
    if (parts.size() > 2 || size < 1 || size > kLongestSide) {
      throw usage_error("{} '{}' is not a size; give N or HxW, from 1 to {}", option, text, kLongestSide);
    }
    return size;
  };
  return Extent{side(parts.front()), side(parts.back())};
}

std::vector<float> per_channel(std::string_view option, std::vector<float> values, size_t channels, float otherwise) {
  if (values.size() <= 1) values.resize(channels, values.empty() ? otherwise : values[0]);
  if (values.size() != channels) {
    throw usage_error("{} has {} values, but the model takes {}; give one value, or one per channel", option,
                      values.size(), counted(channels, "channel"));
  }
  if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) {
    throw usage_error("{} is not finite; give numbers on the scale of pixels, 0 to 255", option);
  }
  return values;
}

/// `wanted`, with the sizes that it leaves open taken from `otherwise`.
Extent completed(Extent wanted, Extent otherwise) {
  return {wanted.height > 0 ? wanted.height : otherwise.height, wanted.width > 0 ? wanted.width : otherwise.width};
}

bool covers(Extent outer, Extent inner) { return outer.height >= inner.height && outer.width >= inner.width; }

/// The smallest extent in the proportions of `extent` that covers `box`.
Extent covering(Extent extent, Extent box) {
  if (box.height * extent.width >= box.width * extent.height) {
    return {box.height, box.height * extent.width / extent.height};
  }
  return {box.width * extent.height / extent.width, box.width};
}

}  // namespace

Preprocessing::Layout Preprocessing::layout_of(const Value& input) {
  Shape sizes = input.shape ? sizes_of(*input.shape) : Shape{};
  const int rank = static_cast<int>(sizes.size());
  if (rank == 3) {
    const bool has_channels = sizes[0] == 3 || sizes[2] == 3 || sizes[2] == 1;
    sizes.insert(sizes.begin() + (has_channels ? 0 : 1), 1);
  }
  if (sizes.size() == 4) {
    const int64_t batch = std::max<int64_t>(sizes[0], 1);
    for (const int channels : {3, 1}) {
      if (sizes[1] == channels) return {rank, batch, channels, false, {sizes[2], sizes[3]}};
      if (sizes[3] == channels) return {rank, batch, channels, true, {sizes[1], sizes[2]}};
    }
  }
  throw error("input '{}' {} does not take images of 1 or 3 channels; give arrays, or set it with --input-shape",
              input.name, input.shape ? to_text(*input.shape) : "of unknown shape");
}

Preprocessing::Preprocessing(const Value& input, const ImageOptions& options)
    : layout_(layout_of(input)),
      bgr_(options.bgr),
      raw_pixels_(input.dtype == DType::UInt8 && options.mean.empty() && options.std.empty()) {
  if (std::max(layout_.extent.height, layout_.extent.width) > kLongestSide) {
    throw error("input '{}' {} is over the limit of {} pixels a side for images; give arrays", input.name,
                to_text(*input.shape), kLongestSide);
  }
  plan_geometry(options);
  const std::vector<float> means = per_channel("--mean", options.mean, layout_.channels, 0);
  const std::vector<float> deviations = per_channel("--std", options.std, layout_.channels, 1);
  for (int c = 0; c < layout_.channels; ++c) {
    if (deviations[c] == 0) throw usage_error("--std is 0, and pixels are divided by it; use 1 to leave them unscaled");
    auto& levels = levels_.emplace_back();
    for (int pixel = 0; pixel < 256; ++pixel) levels[pixel] = (static_cast<float>(pixel) - means[c]) / deviations[c];
  }
}

void Preprocessing::plan_geometry(const ImageOptions& options) {
  resize_ = parse_extent("--resize", options.resize);
  keep_aspect_ = lower_case(options.resize).find('x') == std::string::npos;
  crop_ = parse_extent("--crop", options.crop);
  if (options.letterbox) {
    letterbox_ = completed(layout_.extent, resize_.value_or(Extent{}));
    if (crop_ || (resize_ && resize_ != letterbox_)) {
      throw usage_error("--letterbox fits the whole image to the model's size; leave out --resize and --crop");
    }
    if (!covers(*letterbox_, {1, 1})) {
      throw usage_error("--letterbox needs a size, and the model leaves it open; add --resize HxW");
    }
  } else if (resize_) {
    if (!crop_) crop_ = completed(layout_.extent, *resize_);
    if (!covers(*resize_, *crop_)) {
      throw usage_error("--resize {} is smaller than the {}x{} to be cut from it; resize to at least that",
                        options.resize, crop_->height, crop_->width);
    }
  }
}

Extent Preprocessing::scaled_extent(Extent extent) const {
  if (resize_) return keep_aspect_ ? covering(extent, *resize_) : *resize_;
  return covers(extent, *crop_) ? extent : covering(extent, *crop_);
}

Image Preprocessing::fit(Image image) const {
  if (layout_.channels == 1) image = to_grey(image);
  if (letterbox_) return letterbox(image, *letterbox_);
  if (crop_) image = resize(image, scaled_extent(image.extent), *crop_);
  const Extent wanted = completed(layout_.extent, image.extent);
  return resize(image, wanted, wanted);
}

template <class T>
Tensor Preprocessing::fill(const std::vector<Image>& images) const {
  const auto [height, width] = images[0].extent;
  const int64_t area = height * width;
  const int64_t channels = layout_.channels;
  const int64_t step = layout_.channels_last ? channels : 1;
  std::vector<T> values(images.size() * channels * area);
  for (size_t n = 0; n < images.size(); ++n) {
    for (int64_t c = 0; c < channels; ++c) {
      const uint8_t* in = &images[n].pixels[bgr_ ? channels - 1 - c : c];
      T* out = &values[n * channels * area + (layout_.channels_last ? c : c * area)];
      const auto& levels = levels_[c];
      for (int64_t i = 0; i < area; ++i) out[i * step] = static_cast<T>(levels[in[i * channels]]);
    }
  }
  Shape shape{layout_.batch, height, width};
  shape.insert(layout_.channels_last ? shape.end() : shape.begin() + 1, channels);
  // With three axes, the one that is missing has size 1: the batch, or else the channels.
  if (layout_.rank == 3) shape.erase(shape.begin() + (layout_.batch == 1 ? 0 : 1));
  return {shape, std::move(values)};
}

Tensor Preprocessing::to_tensor(const std::vector<Image>& images) const {
  if (!std::ranges::all_of(images, [&](const Image& image) { return image.extent == images[0].extent; })) {
    throw error("the {} images of its batch differ in size; add --resize", images.size());
  }
  return raw_pixels_ ? fill<uint8_t>(images) : fill<float>(images);
}

}  // namespace bitwright

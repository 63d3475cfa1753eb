// Decoded pictures, and their geometry.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace bitwright {

struct Extent {
  int64_t height = 0;
  int64_t width = 0;
  bool operator==(const Extent&) const = default;
};

/// Rows of interleaved 8-bit pixels: RGB, or grey.
struct Image {
  Extent extent;
  int channels = 3;
  std::vector<uint8_t> pixels;

  Image() = default;
  Image(Extent size, int channel_count, uint8_t fill = 0)
      : extent(size), channels(channel_count), pixels(size.height * size.width * channel_count, fill) {}

  uint8_t* at(int64_t y, int64_t x = 0) { return &pixels[(y * extent.width + x) * channels]; }
  const uint8_t* at(int64_t y, int64_t x = 0) const { return &pixels[(y * extent.width + x) * channels]; }
};

/// A JPEG or PNG file as upright RGB, with any transparency dropped. Errors do not name the file.
Image decode_image(std::string_view file);
/// Throws what decode_image would throw, in less time.
void check_image(std::string_view file);

/// The picture as it is meant to be seen, by the orientation in its EXIF data (from the TIFF header on).
Image upright(Image image, std::string_view exif);

/// With the weights of ITU-R 601.
Image to_grey(const Image& image);

/// The centre `window` of the image scaled to `scaled`; only that part is computed. The filter is a triangle that
/// widens when shrinking, with 8-bit results after each axis, as Pillow's BILINEAR is.
Image resize(const Image& image, Extent scaled, Extent window);

/// The whole image, scaled to fit in the middle of a grey `box`.
Image letterbox(const Image& image, Extent box);

}  // namespace bitwright

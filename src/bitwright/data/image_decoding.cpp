// Both libraries report errors by longjmp, so each decoder keeps its state in members and no object with a destructor
// lives in the frames that a jump leaves.
#include <png.h>

#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>
// These need <cstdio>, and each other, in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "bitwright/base/text.h"
#include "bitwright/data/image.h"

namespace bitwright {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kMostPixels = 100'000'000;

void require_within_limit(int64_t height, int64_t width) {
  if (height * width > kMostPixels) throw error("{}x{} pixels are over the limit of {}", height, width, kMostPixels);
}

class JpegDecoder {
 public:
  explicit JpegDecoder(std::string_view file) : file_(file) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = fail_if_pixels_are_lost;
    progress_.progress_monitor = limit_scans;
  }
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  /// At 1/`shrink` of the size.
  Image decode(unsigned shrink) {
    if (setjmp(escape_) != 0) throw error("a broken JPEG ({})", static_cast<const char*>(message_));
    read_header();
    info_.scale_denom = shrink;
    read_pixels();
    return upright(image_.channels == 4 ? from_cmyk() : std::move(image_), exif());
  }

 private:
  /// Each scan of a progressive file is a pass over all pixels, however short it is.
  static constexpr int kMostScans = 500;

  [[noreturn]] static void fail(j_common_ptr info) {
    auto* self = static_cast<JpegDecoder*>(info->client_data);
    info->err->format_message(info, self->message_);
    std::longjmp(self->escape_, 1);
  }

  static void fail_if_pixels_are_lost(j_common_ptr info, int /*level*/) {
    const int code = info->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) {
      fail(info);
    }
  }

  static void limit_scans(j_common_ptr info) {
    if (static_cast<JpegDecoder*>(info->client_data)->info_.input_scan_number <= kMostScans) return;
    info->err->msg_code = JERR_BAD_PROG_SCRIPT;
    info->err->msg_parm.i[0] = kMostScans;
    fail(info);
  }

  void read_header() {
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(file_.data()), file_.size());
    jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&info_, TRUE);
    require_within_limit(info_.image_height, info_.image_width);
    info_.out_color_space = info_.num_components == 4 ? JCS_CMYK : JCS_RGB;
  }

  void read_pixels() {
    jpeg_start_decompress(&info_);
    image_ = Image({info_.output_height, info_.output_width}, info_.output_components);
    while (info_.output_scanline < info_.output_height) {
      JSAMPROW row = image_.at(info_.output_scanline);
      jpeg_read_scanlines(&info_, &row, 1);
    }
  }

  /// JPEG files store inks inverted, after Photoshop.
  Image from_cmyk() const {
    Image rgb(image_.extent, 3);
    for (size_t i = 0; i < rgb.pixels.size() / 3; ++i) {
      const uint8_t* inks = &image_.pixels[4 * i];
      for (size_t c = 0; c < 3; ++c) rgb.pixels[3 * i + c] = (inks[c] * inks[3] + 127) / 255;
    }
    return rgb;
  }

  std::string_view exif() const {
    constexpr std::string_view kPrefix = "Exif\0\0"sv;
    for (jpeg_saved_marker_ptr marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kPrefix)) return data.substr(kPrefix.size());
    }
    return {};
  }

  std::string_view file_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  char message_[JMSG_LENGTH_MAX]{};
  Image image_;
};

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view file)
      : rest_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  Image decode() {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) throw error("a broken PNG ({})", message_);
    png_set_read_fn(png_, this, read);
    png_read_info(png_, info_);
    read_pixels();
    png_read_end(png_, info_);
    return upright(std::move(image_), exif());
  }

 private:
  [[noreturn]] static void fail(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep out, size_t size) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (size > rest.size()) png_error(png, "the file is cut short");
    std::memcpy(out, rest.data(), size);
    rest.remove_prefix(size);
  }

  void read_pixels() {
    const Extent extent{png_get_image_height(png_, info_), png_get_image_width(png_, info_)};
    require_within_limit(extent.height, extent.width);
    png_set_expand(png_);
    png_set_scale_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    image_ = Image(extent, 3);
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < extent.height; ++y) png_read_row(png_, image_.at(y), nullptr);
    }
  }

  std::string_view exif() const {
    png_uint_32 size = 0;
    png_bytep data = nullptr;
    png_get_eXIf_1(png_, info_, &size, &data);
    return {reinterpret_cast<const char*>(data), size};
  }

  std::string_view rest_;
  std::string message_;
  png_structp png_;
  png_infop info_;
  Image image_;
};

/// By content, because well-known data sets hold PNG files named .JPEG.
Image decode(std::string_view file, unsigned jpeg_shrink) {
  if (file.starts_with("\xFF\xD8")) return JpegDecoder(file).decode(jpeg_shrink);
  if (file.starts_with("\x89PNG")) return PngDecoder(file).decode();
  throw error("neither a JPEG nor a PNG");
}

}  // namespace

Image decode_image(std::string_view file) { return decode(file, 1); }

void check_image(std::string_view file) { decode(file, 8); }

}  // namespace bitwright

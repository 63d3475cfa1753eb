#include <png.h>

#include <cstdio>
// clang-format off
#include <jpeglib.h>
// clang-format on

#include "bitwright/data/image.h"
#include "bitwright/data/test_data.h"

namespace bitwright {
namespace {

using namespace std::string_view_literals;
using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;

template <class T>
std::string png_of(unsigned format, unsigned height, unsigned width, const std::vector<T>& pixels,
                   const std::vector<uint8_t>& palette = {}) {
  png_image image{.version = PNG_IMAGE_VERSION, .width = width, .height = height, .format = format};
  image.colormap_entries = palette.size() / 3;
  std::string file(10'000, '\0');
  png_alloc_size_t size = file.size();
  EXPECT_TRUE(png_image_write_to_memory(&image, file.data(), &size, 0, pixels.data(), 0, palette.data()));
  return file.substr(0, size);
}

/// 16 high and 32 wide, of one colour.
std::string jpeg_of(J_COLOR_SPACE space, const std::vector<uint8_t>& colour, std::string_view app1 = "none") {
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&info);
  std::vector<uint8_t> file(10'000);
  uint8_t* start = file.data();
  unsigned long size = file.size();
  jpeg_mem_dest(&info, &start, &size);
  info.image_height = 16;
  info.image_width = 32;
  info.input_components = static_cast<int>(colour.size());
  info.in_color_space = space;
  jpeg_set_defaults(&info);
  jpeg_start_compress(&info, TRUE);
  jpeg_write_marker(&info, JPEG_APP0 + 1, reinterpret_cast<const uint8_t*>(app1.data()), app1.size());
  std::vector<uint8_t> pixels;
  for (int x = 0; x < 32; ++x) pixels.insert(pixels.end(), colour.begin(), colour.end());
  for (JSAMPROW row = pixels.data(); info.next_scanline < 16;) jpeg_write_scanlines(&info, &row, 1);
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  return {start, start + size};
}

std::string grey_png(unsigned height, unsigned width, const std::vector<uint8_t>& pixels) {
  return png_of(PNG_FORMAT_GRAY, height, width, pixels);
}

class Images : public testing::Test {
 protected:
  std::vector<float> read(const std::string& file, const Shape& shape, const ImageOptions& options = {}) {
    write_text(folder_ / "a.png", file);
    return samples_of(folder_.path(), {input_of(shape)}, options).read(0)[0].to_vector<float>();
  }

  TemporaryFolder folder_;
};

TEST_F(Images, EveryPngModeBecomesRgb) {
  const Shape pixel{1, 3, 1, 1};
  EXPECT_THAT(read(grey_png(1, 1, {9}), pixel), ElementsAre(9, 9, 9));
  EXPECT_THAT(read(png_of<uint8_t>(PNG_FORMAT_RGBA, 1, 1, {1, 2, 3, 4}), pixel), ElementsAre(1, 2, 3));
  EXPECT_THAT(read(png_of<uint8_t>(PNG_FORMAT_RGB_COLORMAP, 1, 1, {1}, {0, 0, 0, 4, 5, 6}), pixel),
              ElementsAre(4, 5, 6));
  EXPECT_THAT(read(png_of<uint16_t>(PNG_FORMAT_LINEAR_Y, 1, 1, {100 * 257}), pixel), Each(100));
}

TEST_F(Images, EveryJpegModeBecomesRgb) {
  const Shape pixel{1, 3, 1, 1};
  const auto orange = ElementsAre(FloatNear(200, 2), FloatNear(100, 2), FloatNear(0, 2));
  EXPECT_THAT(read(jpeg_of(JCS_GRAYSCALE, {128}), pixel), Each(128));
  EXPECT_THAT(read(jpeg_of(JCS_RGB, {200, 100, 0}), pixel), orange);
  EXPECT_THAT(read(jpeg_of(JCS_CMYK, {255, 128, 0, 200}), pixel), orange);
}

TEST_F(Images, ExifOrientationIsApplied) {
  std::string exif("MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0"sv);
  EXPECT_EQ(decode_image(jpeg_of(JCS_GRAYSCALE, {0}, std::string("Exif\0\0"sv) + exif)).extent, (Extent{32, 16}));

  Image image({2, 2}, 1);
  image.pixels = {1, 2, 3, 4};
  const std::vector<std::vector<uint8_t>> expected{{1, 2, 3, 4}, {2, 1, 4, 3}, {4, 3, 2, 1}, {3, 4, 1, 2},
                                                   {1, 3, 2, 4}, {3, 1, 4, 2}, {4, 2, 3, 1}, {2, 4, 1, 3}};
  for (char orientation = 1; orientation <= 8; ++orientation) {
    exif[19] = orientation;
    EXPECT_EQ(upright(image, exif).pixels, expected[orientation - 1]);
  }
}

TEST_F(Images, TheLayoutComesFromTheModel) {
  const std::string file = png_of<uint8_t>(PNG_FORMAT_RGB, 1, 2, {10, 20, 30, 40, 50, 60});
  EXPECT_THAT(read(file, {-1, 3, -1, -1}), ElementsAre(10, 40, 20, 50, 30, 60));
  EXPECT_THAT(read(file, {1, 1, 2, 3}), ElementsAre(10, 20, 30, 40, 50, 60));
  EXPECT_THAT(read(file, {1, 1, 2}), ElementsAre(18, 48));
  EXPECT_THAT(read(file, {1, 1, 2, 3}, {.mean = {30, 0, 0}, .std = {10}, .bgr = true}), ElementsAre(0, 2, 1, 3, 5, 4));
}

TEST_F(Images, ShrinkingAveragesUnderATriangle) {
  // Each result weighs its three nearest pixels by 3/7, 3/7 and 1/7.
  EXPECT_THAT(read(grey_png(1, 4, {0, 70, 140, 210}), {1, 1, 1, 2}), ElementsAre(50, 160));
  EXPECT_THAT(read(grey_png(2, 1, {0, 100}), {1, 1, 4, 1}), ElementsAre(0, 25, 75, 100));
}

TEST_F(Images, CropsTakeTheCentreAndLetterboxPads) {
  const std::string file = grey_png(2, 4, {1, 2, 3, 4, 5, 6, 7, 8});
  EXPECT_THAT(read(file, {1, 1, 2, 2}, {.resize = "2"}), ElementsAre(2, 3, 6, 7));
  EXPECT_THAT(read(file, {1, 1, -1, -1}, {.crop = "2"}), ElementsAre(2, 3, 6, 7));
  EXPECT_THAT(read(grey_png(1, 2, {1, 2}), {1, 1, 3, 2}, {.letterbox = true}), ElementsAre(114, 114, 1, 2, 114, 114));
}

TEST_F(Images, BrokenFilesAreNamedAndLeftOut) {
  const std::string jpeg = jpeg_of(JCS_RGB, {1, 2, 3});
  const std::string png = grey_png(1, 1, {9});
  write_text(folder_ / "cut.jpg", jpeg.substr(0, jpeg.size() - 6));
  write_text(folder_ / "cut.png", png.substr(0, png.size() - 20));
  write_text(folder_ / "empty.jpeg", "");
  EXPECT_THAT(refusal(folder_.path(), {input_of({1, 3, 4, 4})}), HasSubstr("no usable image"));

  std::filesystem::create_directory(folder_ / "cats");
  write_text(folder_ / "cats/good.JPG", jpeg);
  write_text(folder_ / "labels.csv", "other");
  const Samples samples = samples_of(folder_.path(), {input_of({1, 3, 4, 4})});
  EXPECT_EQ(samples.count, 1);
  EXPECT_THAT(samples.warnings, ElementsAre(HasSubstr("cut.jpg"), HasSubstr("cut.png"), HasSubstr("empty.jpeg")));
}

TEST_F(Images, TooManyPixelsAreRefusedBeforeDecoding) {
  std::string jpeg = jpeg_of(JCS_GRAYSCALE, {0});
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xF0\x01\xF0\x01");
  EXPECT_THAT(failure_of([&] { decode_image(jpeg); }), HasSubstr("over the limit"));
}

TEST_F(Images, AFixedBatchTakesSeveralImages) {
  for (const uint8_t i : {1, 2, 3}) write_text(folder_ / fmt::format("{}.png", i), grey_png(1, 1, {i}));
  const Samples samples = samples_of(folder_.path(), {input_of({2, 1, 1, 1}, "x", DType::UInt8)});
  EXPECT_EQ(samples.count, 1);
  EXPECT_EQ(samples.read(0)[0], Tensor({2, 1, 1, 1}, std::vector<uint8_t>{1, 2}));
  EXPECT_THAT(samples.warnings, ElementsAre(HasSubstr("left out 1 image")));
}

TEST_F(Images, BadOptionsAndInputsAreRefused) {
  write_text(folder_ / "a.png", grey_png(1, 1, {9}));
  const std::vector inputs{input_of({1, 3, 8, 8})};
  EXPECT_THAT(refusal(folder_.path(), inputs, {.resize = "8x"}), HasSubstr("not a size"));
  EXPECT_THAT(refusal(folder_.path(), inputs, {.resize = "4"}), HasSubstr("smaller than the 8x8"));
  EXPECT_THAT(refusal(folder_.path(), inputs, {.crop = "4", .letterbox = true}), HasSubstr("leave out"));
  EXPECT_THAT(refusal(folder_.path(), inputs, {.mean = {1, 2}}), HasSubstr("--mean has 2 values"));
  EXPECT_THAT(refusal(folder_.path(), inputs, {.std = {0}}), HasSubstr("--std is 0"));
  EXPECT_THAT(refusal(folder_.path(), {input_of({1, 10})}), HasSubstr("does not take images"));
}

}  // namespace
}  // namespace bitwright

#include "bitwright/data/arrays.h"

#include <zlib.h>

#include "bitwright/data/fields.h"
#include "bitwright/data/npz_writer.h"
#include "bitwright/data/test_data.h"

namespace bitwright {
namespace {

using testing::HasSubstr;

std::string npy(std::string_view dictionary, std::string_view elements) {
  std::string file = "\x93NUMPY";
  append_integer(file, 2, 2);
  append_integer(file, dictionary.size(), 4);
  return file.append(dictionary).append(elements);
}

/// A ZIP file with the deflated member x.npy, whose sizes are in a zip64 field.
std::string deflated_npz(const std::string& contents, uint64_t claimed_size) {
  const auto* bytes = reinterpret_cast<const Bytef*>(contents.data());
  uLongf size = compressBound(contents.size());
  std::string packed(size, '\0');
  compress2(reinterpret_cast<Bytef*>(packed.data()), &size, bytes, contents.size(), 1);
  packed = packed.substr(2, size - 6);  // Without zlib's own header and checksum.

  std::string file = "PK\3\4" + std::string(26, '\0') + packed;
  const size_t directory = file.size();
  const auto put = [&](std::initializer_list<std::pair<uint64_t, size_t>> fields) {
    for (const auto& [value, width] : fields) append_integer(file, value, width);
  };
  file += "PK\1\2";
  put({{0, 6}, {8, 6}, {crc32_z(0, bytes, contents.size()), 4}, {~0ULL, 8}, {5, 2}, {20, 8}, {0, 8}});
  file += "x.npy";
  put({{1, 2}, {16, 2}, {claimed_size, 8}, {packed.size(), 8}});
  const size_t end = file.size();
  file += "PK\5\6";
  put({{0, 4}, {1, 2}, {1, 2}, {end - directory, 4}, {directory, 4}, {0, 2}});
  return file;
}

class Arrays : public testing::Test {
 protected:
  Tensor read(const std::string& name, const std::string& contents) {
    write_text(folder_ / name, contents);
    return all_of(arrays_in(folder_ / name).at(0));
  }

  static Tensor all_of(const Array& array) { return array.read(Workers(1)); }

  TemporaryFolder folder_;
};

TEST_F(Arrays, ReadsBigEndianFortranOrder) {
  const std::string elements{0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0};
  EXPECT_EQ(read("a.npy", npy("{'shape': (2L, 3L), 'fortran_order': True, 'descr': '>i2'}", elements)),
            Tensor({2, 3}, std::vector<int16_t>{1, 2, 3, 4, 5, 256}));
}

TEST_F(Arrays, ReordersALargeFortranArrayInBands) {
  const Tensor stored = counting({7, 100, 6100});
  const std::string file =
      npy("{'descr': '<f4', 'fortran_order': True, 'shape': (6100,100,7)}", as_text(stored.bytes()));
  ASSERT_GT(file.size(), kInMemoryBytes);
  EXPECT_TRUE(read("a.npy", file) == stored.transposed({2, 1, 0}));
}

TEST_F(Arrays, UnpacksSmallAndLargeMembers) {
  for (const int64_t size : {int64_t{3}, int64_t{kInMemoryBytes / 4 + 1000}}) {
    const std::string member = npy_of(counting({size}));
    EXPECT_TRUE(read("a.npz", deflated_npz(member, member.size())) == counting({size}));
  }
}

TEST_F(Arrays, RefusesAMemberOverTheLimitWithoutUnpackingIt) {
  const std::string header = npy_header(DType::UInt8, {100'000'000'000});
  const std::string file = deflated_npz(header + std::string(20'000, '\0'), header.size() + 100'000'000'000);
  EXPECT_THAT(failure_of([&] { read("a.npz", file); }), HasSubstr("over the limit of 64"));
}

TEST_F(Arrays, RefusesPickledObjects) {
  write_text(folder_ / "a.npy", npy("{'descr': '|O', 'fortran_order': False, 'shape': (2,)}", "pickle"));
  EXPECT_THAT(refusal(folder_ / "a.npy", {input_of({1})}), HasSubstr("a.npy: the array holds pickled Python objects"));
}

TEST_F(Arrays, RefusesEveryTruncation) {
  const std::string plain = npy_of(counting({2, 3}));
  const std::string packed = deflated_npz(plain, plain.size());
  for (size_t size = 0; size < plain.size(); ++size) EXPECT_THROW(read("a.npy", plain.substr(0, size)), Error);
  for (size_t size = 0; size < packed.size(); ++size) EXPECT_THROW(read("a.npz", packed.substr(0, size)), Error);
}

TEST_F(Arrays, ADamagedByteInACompressedFileIsRefusedOrHarmless) {
  const std::string plain = npy_of(counting({2, 3}));
  const std::string packed = deflated_npz(plain, plain.size());
  for (size_t i = 0; i < packed.size(); ++i) {
    std::string damaged = packed;
    damaged[i] ^= 0x55;
    write_text(folder_ / "a.npz", damaged);
    failure_of([&] { EXPECT_EQ(samples_of(folder_ / "a.npz", {input_of({1, 3})}).read(1)[0], counting({1, 3}, 3)); });
  }
}

TEST_F(Arrays, WrittenFilesReadBack) {
  const NamedArrays arrays{{"a/b:0", counting({2, 3})},
                           {"", Tensor::scalar<int64_t>(-1)},
                           {"none", counting({0, 2})},
                           {"brain", counting({2}).cast(DType::BFloat16)}};
  write_npz(arrays, folder_ / "a.npz");
  const std::vector<Array> found = arrays_in(folder_ / "a.npz");
  ASSERT_EQ(found.size(), 4);
  EXPECT_EQ(found[0].name, "a/b:0");
  EXPECT_EQ(found[1].name, "arr_1");
  for (size_t i = 0; i < 3; ++i) EXPECT_EQ(all_of(found[i]), arrays[i].second);
  EXPECT_EQ(all_of(found[3]), counting({2}));

  const std::string before = read_text(folder_ / "a.npz");
  EXPECT_THROW(write_npz({arrays[0], arrays[0]}, folder_ / "a.npz"), Error);
  EXPECT_EQ(read_text(folder_ / "a.npz"), before);
}

TEST_F(Arrays, ManyArraysAreWrittenAsZip64) {
  write_npz(NamedArrays(70'000, {"", Tensor::scalar(1.0F)}), folder_ / "a.npz");
  EXPECT_NE(read_text(folder_ / "a.npz").rfind("PK\6\6"), std::string::npos);
  EXPECT_EQ(arrays_in(folder_ / "a.npz").size(), 70'000);
}

}  // namespace
}  // namespace bitwright

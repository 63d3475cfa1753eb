#include "bitwright/formats/onnx/packed_matrix.h"

#include <bit>

namespace bitwright::onnx_format {
namespace {

/// The kernels' blocks are powers of two. Past the largest they return zeros or fail, depending on the release.
constexpr int64_t kLeastBlock = 16;
constexpr int64_t kLargestBlock = 256;
/// For a matrix without blocks. The kernel also quantizes its input in blocks of this size.
constexpr int64_t kUsualBlock = 32;

int64_t block_along(const Granularity& granularity, int axis) {
  return axis < std::ssize(granularity.block) ? granularity.block[axis] : 0;
}

/// In tiles, so that both sides stay in the cache.
template <class T>
std::vector<T> transposed(std::span<const T> from, int64_t rows, int64_t columns) {
  constexpr int64_t kTile = 32;
  std::vector<T> to(from.size());
  for (int64_t first = 0; first < rows; first += kTile) {
    const int64_t last = std::min(rows, first + kTile);
    for (int64_t c = 0; c < columns; ++c) {
      for (int64_t r = first; r < last; ++r) to[c * rows + r] = from[r * columns + c];
    }
  }
  return to;
}

std::span<const uint8_t> bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const uint8_t*>(tensor.bytes().view.data()), tensor.bytes().view.size()};
}

/// A byte for each code of 4 or 8 bits, whatever its sign.
std::vector<uint8_t> spread(std::span<const uint8_t> bytes, int64_t bits) {
  if (bits == 8) return {bytes.begin(), bytes.end()};
  std::vector<uint8_t> codes(2 * bytes.size());
  for (size_t i = 0; i < bytes.size(); ++i) {
    codes[2 * i] = bytes[i] & 15;
    codes[2 * i + 1] = bytes[i] >> 4;
  }
  return codes;
}

Bytes squeezed(std::vector<uint8_t> codes, int64_t bits) {
  if (bits == 8) return Bytes::of(std::move(codes));
  codes.resize(codes.size() + codes.size() % 2);
  std::vector<uint8_t> bytes(codes.size() / 2);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = codes[2 * i] | (codes[2 * i + 1] << 4);
  return Bytes::of(std::move(bytes));
}

/// Cuts or pads each row.
std::vector<uint8_t> with_width(std::vector<uint8_t> codes, int64_t rows, int64_t from, int64_t to, uint8_t padding) {
  if (from == to) {
    codes.resize(rows * to);
    return codes;
  }
  std::vector<uint8_t> result(rows * to, padding);
  for (int64_t r = 0; r < rows; ++r) std::copy_n(&codes[r * from], std::min(from, to), &result[r * to]);
  return result;
}

Tensor transposed(const Tensor& matrix) {
  const int bits = bits_of(matrix.dtype());
  if (bits > 8) return matrix.transposed({1, 0});
  std::vector<uint8_t> codes = spread(bytes_of(matrix), bits);
  const Shape& shape = matrix.shape();
  codes = transposed(std::span<const uint8_t>(codes).first(matrix.size()), shape[0], shape[1]);
  return {matrix.dtype(), {shape[1], shape[0]}, squeezed(std::move(codes), bits)};
}

/// Gives a row one scale where all its blocks agree.
void merge_blocks(Encoding& encoding, int64_t blocks) {
  for (int64_t i = 0; i < std::ssize(encoding.scale); ++i) {
    const int64_t first = i - i % blocks;
    if (encoding.scale[i] != encoding.scale[first] || encoding.zero_point[i] != encoding.zero_point[first]) return;
  }
  Encoding merged{encoding.scheme};
  merged.scheme.granularity = Granularity::per_channel(0);
  for (size_t i = 0; i < encoding.scale.size(); i += blocks) {
    merged.scale.push_back(encoding.scale[i]);
    merged.zero_point.push_back(encoding.zero_point[i]);
  }
  encoding = std::move(merged);
}

}  // namespace

Value transposed(Value matrix) {
  if (matrix.encoding && !matrix.encoding->scheme.granularity.per_tensor()) {
    Encoding& encoding = *matrix.encoding;
    Granularity& granularity = encoding.scheme.granularity;
    const Shape blocks = granularity.blocks(matrix.data.shape());
    encoding.scale = transposed<float>(encoding.scale, blocks[0], blocks[1]);
    encoding.zero_point = transposed<int64_t>(encoding.zero_point, blocks[0], blocks[1]);
    granularity.block = {block_along(granularity, 1), block_along(granularity, 0)};
  }
  matrix.set_data(transposed(matrix.data));
  return matrix;
}

bool is_packable(const Value& matrix, int row_axis) {
  if (!matrix.encoding || matrix.data.rank() != 2 || bits_of(matrix.dtype) > 8) return false;
  const Granularity& granularity = matrix.encoding->scheme.granularity;
  if (granularity.per_tensor()) return true;
  const int64_t size = block_along(granularity, 1 - row_axis);
  const bool runs = size >= kLeastBlock && size <= kLargestBlock && std::has_single_bit(static_cast<uint64_t>(size));
  return block_along(granularity, row_axis) == 1 && (size == 0 || runs);
}

PackedMatrix pack(const Value& matrix) {
  const Encoding& encoding = matrix.encoding.value();
  const int64_t own_block = block_along(encoding.scheme.granularity, 1);
  const int64_t rows = matrix.data.shape()[0];
  const int64_t bits = bits_of(matrix.dtype);
  PackedMatrix packed{rows, matrix.data.shape()[1], bits, own_block > 0 ? own_block : kUsualBlock};
  const int64_t blocks = packed.blocks();
  const uint8_t middle = 1 << (bits - 1);
  const uint8_t offset = is_signed(matrix.dtype) ? middle : 0;

  std::vector<uint8_t> codes = spread(bytes_of(matrix.data), bits);
  for (uint8_t& code : codes) code ^= offset;
  codes = with_width(std::move(codes), rows, packed.columns, blocks * packed.block_size, middle);
  packed.codes = {DType::UInt8, {rows, blocks, packed.block_size * bits / 8}, squeezed(std::move(codes), bits)};

  // Not an Expand in the file: without optimisation, MatMulNBits returns zeros if its scales are computed.
  const int64_t sharing = rows * blocks / std::ssize(encoding.scale);
  std::vector<float> scales(rows * blocks);
  for (int64_t i = 0; i < std::ssize(scales); ++i) scales[i] = encoding.scale[i / sharing];
  packed.scales = {{rows, blocks}, std::move(scales)};
  if (std::ranges::all_of(encoding.zero_point, [&](int64_t zero) { return zero + offset == middle; })) return packed;
  std::vector<uint8_t> zeros(rows * blocks);
  for (int64_t i = 0; i < std::ssize(zeros); ++i) zeros[i] = encoding.zero_point[i / sharing] + offset;
  const int64_t row_bytes = (blocks * bits + 7) / 8;
  zeros = with_width(std::move(zeros), rows, blocks, row_bytes * 8 / bits, middle);
  packed.zero_points = {DType::UInt8, {rows, row_bytes}, squeezed(std::move(zeros), bits)};
  return packed;
}

std::optional<Value> unpack(const PackedMatrix& packed) {
  const auto& [rows, columns, bits, block_size, codes, scales, zero_points] = packed;
  if ((bits != 4 && bits != 8) || codes.dtype() != DType::UInt8 || !is_float(scales.dtype())) return {};
  const auto is_size = [&](int64_t size) { return size > 0 && size <= 2 * packed.codes.size(); };
  if (!is_size(rows) || !is_size(columns) || !is_size(block_size)) return {};
  const int64_t blocks = packed.blocks();
  const int64_t width = blocks * block_size;
  const int64_t row_bytes = (blocks * bits + 7) / 8;
  if (codes.size() % rows != 0 || codes.size() / rows * 8 != width * bits || scales.size() != rows * blocks) return {};
  if (zero_points && (zero_points.dtype() != DType::UInt8 || zero_points.size() != rows * row_bytes)) return {};

  const DType type = bits == 4 ? DType::UInt4 : DType::UInt8;
  Encoding encoding{Scheme::of(type), scales.to_vector<float>(), std::vector<int64_t>(scales.size(), 1 << (bits - 1))};
  encoding.scheme.granularity.block = {1, block_size};
  if (zero_points) {
    std::ranges::copy(with_width(spread(bytes_of(zero_points), bits), rows, row_bytes * 8 / bits, blocks, 0),
                      encoding.zero_point.begin());
  }
  merge_blocks(encoding, blocks);
  Value matrix{.encoding = std::move(encoding)};
  matrix.set_data({type,
                   {rows, columns},
                   width == columns
                       ? codes.bytes()
                       : squeezed(with_width(spread(bytes_of(codes), bits), rows, width, columns, 0), bits)});
  return matrix;
}

}  // namespace bitwright::onnx_format

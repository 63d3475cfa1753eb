#include "bitwright/data/arrays.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "bitwright/data/npy.h"
#include "bitwright/data/zip.h"

namespace bitwright {
namespace {

ByteReader byte_swapped(ByteReader read, size_t width) {
  return [read = std::move(read), width](uint64_t offset, size_t size) {
    const Bytes stored = read(offset, size);
    std::vector<std::byte> bytes(stored.view.begin(), stored.view.end());
    for (size_t i = 0; i < size; i += width) std::reverse(&bytes[i], &bytes[i] + width);
    return Bytes::of(std::move(bytes));
  };
}

/// Rows `first` to `first + count` of a Fortran-ordered array, in row-major order.
Bytes fortran_rows(const ByteReader& read, const NpyHeader& header, int64_t first, int64_t count) {
  Shape reversed(header.shape.rbegin(), header.shape.rend());
  const int64_t rows = std::exchange(reversed.back(), count);
  const size_t width = bits_of(header.dtype) / 8;
  const size_t run = count * width;
  const size_t stride = rows * width;

  // The wanted elements lie in runs. Those that lie close together are fetched by one read.
  std::vector<std::byte> band(byte_count(header.dtype, reversed));
  const size_t runs = band.size() / run;
  const size_t runs_per_read = stride > 8192 ? 1 : (size_t{1} << 20U) / stride;
  for (size_t i = 0; i < runs; i += runs_per_read) {
    const size_t taken = std::min(runs_per_read, runs - i);
    const Bytes part = read(i * stride + first * width, (taken - 1) * stride + run);
    for (size_t k = 0; k < taken; ++k) std::memcpy(&band[(i + k) * run], &part.view[k * stride], run);
  }
  std::vector<int> order(reversed.size());
  std::iota(order.rbegin(), order.rend(), 0);
  return Tensor(header.dtype, reversed, Bytes::of(std::move(band))).transposed(order).bytes();
}

ByteReader row_major(const ByteReader& read, const NpyHeader& header, const Workers& workers) {
  const uint64_t size = byte_count(header.dtype, header.shape);
  if (size == 0 || header.shape.size() < 2) return read;
  const int64_t rows = header.shape[0];
  if (size <= kInMemoryBytes) return reader_of(fortran_rows(read, header, 0, rows));
  const int64_t band = std::max<int64_t>(1, static_cast<int64_t>(kInMemoryBytes / (size / rows)));
  const auto reordered = std::make_shared<OpenFile>();
  for (int64_t first = 0; first < rows; first += band) {
    const int64_t count = std::min(band, rows - first);
    reordered->append(fortran_rows(read, header, first, count).view);
    workers.report("Reordering data", first + count, rows);
  }
  return reader_of(reordered);
}

/// A plain .npy file is described as a stored member that spans it.
Array array_in(const std::shared_ptr<const OpenFile>& file, const ZipMember& member, std::string name) {
  const NpyHeader header = parse_npy_header(as_text(member_head(*file, member, kLongestNpyHeader)));
  if (header.dtype != DType::Unknown) {
    const uint64_t needed = byte_count(header.dtype, header.shape);
    if (member.size - header.size != needed) {
      throw error("{} {} takes {} bytes, but {} are there; copy or save it again", to_text(header.dtype),
                  to_text(header.shape), needed, member.size - header.size);
    }
  }
  const auto open = [file, member, header](const Workers& workers) {
    ByteReader read = [whole = open_member(file, member, workers), start = header.size](uint64_t offset, size_t size) {
      return whole(start + offset, size);
    };
    if (header.fortran_order) read = row_major(read, header, workers);
    return header.big_endian ? byte_swapped(read, bits_of(header.dtype) / 8) : read;
  };
  return {std::move(name), header.dtype, header.contents, header.shape, open};
}

}  // namespace

bool is_array_file(const Path& path) { return suffix_of(path) == ".npy" || suffix_of(path) == ".npz"; }

std::vector<Array> arrays_in(const Path& path) {
  const auto file = std::make_shared<const OpenFile>(path);
  if (file->size() == 0) throw error("the file is empty; save it again");
  if (suffix_of(path) == ".npy") return {array_in(file, {.packed_size = file->size(), .size = file->size()}, "")};

  constexpr std::string_view kSuffix = ".npy";
  std::vector<Array> arrays;
  for (const ZipMember& member : zip_members(*file)) {
    if (!member.name.ends_with(kSuffix)) continue;
    const std::string name = member.name.substr(0, member.name.size() - kSuffix.size());
    arrays.push_back(at_place(fmt::format("array '{}'", name), [&] { return array_in(file, member, name); }));
  }
  return arrays;
}

std::vector<Array> arrays_in(const NamedArrays& tensors) {
  std::vector<Array> arrays;
  for (const auto& [name, given] : tensors) {
    // Rows of four-bit elements need not start on a byte.
    const Tensor tensor = bits_of(given.dtype()) < 8 ? given.cast(DType::Int8) : given;
    arrays.push_back({name, tensor.dtype(), tensor ? "" : "elements of an unknown type", tensor.shape(),
                      [tensor](const Workers&) { return reader_of(tensor.bytes()); }});
  }
  return arrays;
}

}  // namespace bitwright

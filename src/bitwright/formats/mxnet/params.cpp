#include "bitwright/formats/mxnet/params.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "bitwright/base/files.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/mxnet/settings.h"

namespace bitwright::mxnet_format {
namespace {

constexpr uint64_t kFileMagic = 0x112;
constexpr uint32_t kVersion1 = 0xF993FAC8;
constexpr uint32_t kVersion2 = 0xF993FAC9;
constexpr uint32_t kVersion3 = 0xF993FACA;
constexpr uint64_t kMostArrays = 1'000'000;
/// Sparse arrays may grow to this many bytes in all, or to this many times their file.
constexpr size_t kDenseBytes = 256'000'000;
constexpr size_t kDenseFactor = 16;

enum class Storage : int32_t { Dense, RowSparse, Csr };

/// Reads forward, and never past the end.
class Cursor {
 public:
  explicit Cursor(Bytes file) : file_(std::move(file)) {}

  size_t left() const { return file_.view.size() - offset_; }

  Bytes take(uint64_t size, std::string_view what) {
    if (size > left()) {
      throw error("{} bytes are needed for {} at byte {}, but only {} are left: the file is truncated or damaged", size,
                  what, offset_, left());
    }
    offset_ += size;
    return file_.slice(offset_ - size, size);
  }

  template <class T>
  T read(std::string_view what) {
    T value;
    std::memcpy(&value, take(sizeof(T), what).view.data(), sizeof(T));
    return value;
  }

  template <class Size>
  Shape sizes(int64_t rank) {
    if (rank < 0 || rank > kMostAxes) throw error("it claims {} axes: the file is damaged", rank);
    Shape shape(rank);
    for (int64_t& size : shape) size = read<Size>("its shape");
    return shape;
  }

  Shape shape() { return sizes<int64_t>(read<int32_t>("its shape")); }
  DType dtype() { return dtype_of_code(read<int32_t>("its type")); }

  Tensor values(DType type, const Shape& shape) {
    return {type, shape, take(byte_count(type, shape), fmt::format("its {} values {}", to_text(type), to_text(shape)))};
  }

 private:
  Bytes file_;
  size_t offset_ = 0;
};

/// Where each stored piece of a sparse array belongs, counted in pieces: rows, or single elements.
std::vector<int64_t> places_of(const std::vector<Tensor>& indices, const Shape& shape) {
  std::vector<int64_t> places = indices.back().to_vector<int64_t>();
  const bool csr = indices.size() == 2;
  if (csr && shape.size() != 2) throw error("it is a CSR array of shape {}: the file is damaged", to_text(shape));
  if (std::ranges::any_of(places, [&](int64_t place) { return place < 0 || place >= shape[csr ? 1 : 0]; })) {
    throw error("a sparse index lies outside its shape {}: the file is damaged", to_text(shape));
  }
  if (!csr || places.empty()) return places;
  const std::vector<int64_t> starts = indices[0].to_vector<int64_t>();
  if (std::ssize(starts) != shape[0] + 1 || starts.front() != 0 || starts.back() != std::ssize(places) ||
      !std::ranges::is_sorted(starts)) {
    throw error("its sparse rows do not add up: the file is damaged");
  }
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t i = starts[row]; i < starts[row + 1]; ++i) places[i] += row * shape[1];
  }
  return places;
}

class ArrayReader {
 public:
  explicit ArrayReader(Cursor& cursor) : cursor_(&cursor), room_(std::max(kDenseBytes, kDenseFactor * cursor.left())) {}

  /// No tensor for an empty array.
  Tensor next() {
    const auto first = cursor_->read<uint32_t>("its header");
    const bool versioned = first == kVersion2 || first == kVersion3;
    const Storage storage = versioned ? cursor_->read<Storage>("its header") : Storage::Dense;
    if (storage < Storage::Dense || storage > Storage::Csr) {
      throw error("its storage type {} is unknown: the file is damaged", static_cast<int>(storage));
    }
    const Shape stored = storage == Storage::Dense ? Shape{} : cursor_->shape();

    const int64_t rank = versioned || first == kVersion1 ? cursor_->read<int32_t>("its shape") : int64_t{first};
    if (rank == (first == kVersion3 ? -1 : 0)) return {};
    const Shape shape =
        versioned || first == kVersion1 ? cursor_->sizes<int64_t>(rank) : cursor_->sizes<uint32_t>(rank);
    if (first == kVersion3 && std::ranges::count(shape, -1) > 0) return {};
    cursor_->take(8, "its device");
    const DType type = cursor_->dtype();
    return storage == Storage::Dense ? cursor_->values(type, shape) : sparse(storage, type, shape, stored);
  }

 private:
  Tensor sparse(Storage storage, DType type, const Shape& shape, const Shape& stored) {
    std::vector<std::pair<DType, Shape>> headers(storage == Storage::Csr ? 2 : 1);
    for (auto& header : headers) header = {cursor_->dtype(), cursor_->shape()};
    const Tensor values = cursor_->values(type, stored);
    std::vector<Tensor> indices;
    for (const auto& [index_type, index_shape] : headers) indices.push_back(cursor_->values(index_type, index_shape));

    const size_t size = byte_count(type, shape);
    if (shape.empty() || size > room_) {
      throw error("this sparse array {} would take {} as a dense one, which is over the limit; save it dense",
                  to_text(shape), size_text(size));
    }
    room_ -= size;
    const std::vector<int64_t> places = places_of(indices, shape);
    const size_t piece = byte_count(type, storage == Storage::Csr ? Shape{} : Shape(shape.begin() + 1, shape.end()));
    const std::span<const std::byte> source = values.bytes().view;
    if (source.size() != piece * places.size()) throw error("its sparse indices and values differ in number");
    std::vector<std::byte> dense(size);
    for (size_t i = 0; i < places.size(); ++i) {
      std::ranges::copy(source.subspan(i * piece, piece), dense.data() + places[i] * piece);
    }
    return {type, shape, Bytes::of(std::move(dense))};
  }

  Cursor* cursor_;
  size_t room_;
};

std::vector<Tensor> read_arrays(Cursor& cursor) {
  const auto count = cursor.read<uint64_t>("the number of arrays");
  if (count > std::min<uint64_t>(cursor.left() / 4, kMostArrays)) {
    throw error("it claims {} arrays in {} bytes: the file is truncated or damaged", count, cursor.left());
  }
  ArrayReader reader(cursor);
  std::vector<Tensor> arrays;
  try {
    while (arrays.size() < count) arrays.push_back(reader.next());
  } catch (const Error& failure) {
    throw error("array {} of {}: {}", arrays.size() + 1, count, failure.what());
  }
  return arrays;
}

}  // namespace

std::string variable_name(std::string_view stored) {
  return std::string(stored.substr(stored.starts_with("arg:") || stored.starts_with("aux:") ? 4 : 0));
}

DType dtype_of_code(int64_t code) {
  using enum DType;
  constexpr std::array kTypes{Float32, Float64, Float16, UInt8,  Int32,  Int8,    Int64,
                              Bool,    Int16,   UInt16,  UInt32, UInt64, BFloat16};
  if (code < 0 || code >= std::ssize(kTypes)) throw error("the element type {} is unknown", code);
  return kTypes[code];
}

Params parse_params(const Bytes& file) {
  Cursor cursor(file);
  if (cursor.read<uint64_t>("the header") != kFileMagic) throw error("it does not start as MXNet's .params files do");
  cursor.take(8, "the header");
  const std::vector<Tensor> arrays = read_arrays(cursor);
  const auto names = cursor.read<uint64_t>("the number of names");
  if (names != arrays.size()) {
    throw error("it has {} for {}; a checkpoint names each array", counted(names, "name"),
                counted(arrays.size(), "array"));
  }
  Params params;
  for (const Tensor& array : arrays) {
    const Bytes stored = cursor.take(cursor.read<uint64_t>("the length of a name"), "a name");
    if (array) params[variable_name(as_text(stored))] = array;
  }
  return params;
}

}  // namespace bitwright::mxnet_format

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "bitwright/base/dtype.h"

namespace bitwright {

using Shape = std::vector<int64_t>;

/// Throws when a dimension is negative or the product passes 2^40.
int64_t element_count(const Shape& shape);
/// Four-bit elements lie two to a byte, the first in the low half.
size_t byte_count(DType type, const Shape& shape);
/// "[1,3,224,224]".
std::string to_text(const Shape& shape);

/// Immutable bytes, and a share in whatever keeps them alive: a vector, a mapped file, a Python array.
struct Bytes {
  std::span<const std::byte> view;
  std::shared_ptr<const void> owner;

  /// Takes over a vector or a string.
  template <class Container>
  static Bytes of(Container container) {
    auto held = std::make_shared<const Container>(std::move(container));
    return {std::as_bytes(std::span(*held)), held};
  }

  Bytes slice(size_t offset, size_t size) const { return {view.subspan(offset, size), owner}; }
};

/// An immutable, row-major, little-endian array. Copies share the elements.
class Tensor {
 public:
  /// No tensor at all; it converts to false.
  Tensor() = default;

  /// Throws unless `bytes` has the size that the type and shape need. Copies them only if they are misaligned.
  Tensor(DType dtype, Shape shape, Bytes bytes);

  template <class T>
  Tensor(Shape shape, std::vector<T> values) : Tensor(kDTypeOf<T>, std::move(shape), Bytes::of(std::move(values))) {}

  template <class T>
  static Tensor scalar(T value) {
    return Tensor(Shape{}, std::vector<T>{value});
  }

  template <class T>
  static Tensor list(std::vector<T> values) {
    Shape shape{static_cast<int64_t>(values.size())};
    return Tensor(std::move(shape), std::move(values));
  }

  static Tensor zeros(DType dtype, const Shape& shape);

  explicit operator bool() const { return dtype_ != DType::Unknown; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }
  const Bytes& bytes() const { return bytes_; }

  /// The elements in place. Throws unless T is their type.
  template <class T>
  std::span<const T> values() const {
    require(kDTypeOf<T>);
    return {reinterpret_cast<const T*>(bytes_.view.data()), static_cast<size_t>(size_)};
  }

  /// A converted copy of the elements.
  template <class T>
  std::vector<T> to_vector() const {
    const Tensor converted = cast(kDTypeOf<T>);
    return {converted.values<T>().begin(), converted.values<T>().end()};
  }

  /// Rounds to nearest, ties to even. Integers saturate, and NaN becomes 0 in them.
  Tensor cast(DType dtype) const;
  Tensor reshaped(Shape shape) const { return {dtype_, std::move(shape), bytes_}; }
  /// Axis i of the result is axis `order[i]` of this tensor.
  Tensor transposed(const std::vector<int>& order) const;

  /// Equal in type, shape and every byte.
  bool operator==(const Tensor& other) const;

 private:
  void require(DType dtype) const;

  DType dtype_ = DType::Unknown;
  Shape shape_;
  int64_t size_ = 0;
  Bytes bytes_;
};

}  // namespace bitwright

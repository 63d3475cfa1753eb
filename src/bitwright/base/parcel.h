// Values as byte strings, for another process of the same release. No file holds this form, so it has no version.
#pragma once

#include <cstring>
#include <filesystem>
#include <optional>
#include <variant>

#include "bitwright/base/fields.h"
#include "bitwright/base/tensor.h"
#include "bitwright/base/text.h"

namespace bitwright {

/// The elements of each large tensor, which are shared and not copied, and last all the rest.
using Parcel = std::vector<Bytes>;

namespace parcel_detail {

inline constexpr size_t kLeastShared = 4096;  // bytes

template <class T, template <class...> class Template>
inline constexpr bool kIs = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool kIs<Template<Arguments...>, Template> = true;

/// Not a pair, as a map's own entries may be trivial where those that are put into it are not.
template <class T>
concept Plain = std::is_trivially_copyable_v<T> && !kIs<T, std::pair>;

/// A string or a vector whose elements can be copied as one block.
template <class T>
concept Flat = std::ranges::contiguous_range<T> && Plain<typename T::value_type>;

class Packer {
 public:
  template <class T>
  void put(const T& value) {
    if constexpr (Plain<T>) {
      append(std::as_bytes(std::span(&value, 1)));
    } else if constexpr (Flat<T>) {
      put(value.size());
      append(std::as_bytes(std::span(value)));
    } else if constexpr (std::ranges::range<T>) {
      put(value.size());
      for (const typename T::value_type& element : value) put(element);
    } else if constexpr (kIs<T, std::optional>) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (kIs<T, std::variant>) {
      put(value.index());
      std::visit([&](const auto& held) { put(held); }, value);
    } else {
      std::apply([&](const auto&... fields) -> void { (put(fields), ...); }, fields_of(value));
    }
  }

  void put(const std::filesystem::path& path) { put(path.native()); }

  void put(const Tensor& tensor) {
    put(tensor.dtype());
    if (!tensor) return;
    put(tensor.shape());
    if (tensor.bytes().view.size() < kLeastShared) return append(tensor.bytes().view);
    parcel_.push_back(tensor.bytes());
  }

  Parcel finish() && {
    parcel_.push_back(Bytes::of(std::move(rest_)));
    return std::move(parcel_);
  }

 private:
  void append(std::span<const std::byte> bytes) { rest_.insert(rest_.end(), bytes.begin(), bytes.end()); }

  Parcel parcel_;
  std::vector<std::byte> rest_;
};

class Unpacker {
 public:
  explicit Unpacker(const Parcel& parcel) {
    require(!parcel.empty());
    shared_ = std::span(parcel).first(parcel.size() - 1);
    rest_ = parcel.back();
  }

  template <class T>
  T get() {
    T value{};
    fill(value);
    return value;
  }

  void finish() const { require(shared_.empty() && rest_.view.empty()); }

 private:
  static void require(bool fits) {
    if (!fits) throw error("a message between workers is damaged; install the same build of bitwright on every node");
  }

  Bytes take(size_t size) {
    require(size <= rest_.view.size());
    Bytes taken = rest_.slice(0, size);
    rest_.view = rest_.view.subspan(size);
    return taken;
  }

  template <class T>
  void fill(T& value) {
    if constexpr (Plain<T>) {
      std::memcpy(static_cast<void*>(&value), take(sizeof value).view.data(), sizeof value);
    } else if constexpr (Flat<T>) {
      const auto size = get<size_t>();
      require(size <= rest_.view.size() / sizeof(typename T::value_type));
      value.resize(size);
      const std::span<std::byte> bytes = std::as_writable_bytes(std::span(value));
      std::ranges::copy(take(bytes.size()).view, bytes.begin());
    } else if constexpr (requires { typename T::mapped_type; }) {
      using Entry = std::pair<typename T::key_type, typename T::mapped_type>;
      for (auto left = get<size_t>(); left > 0; --left) value.insert(get<Entry>());
    } else if constexpr (std::ranges::range<T>) {
      value.clear();
      for (auto left = get<size_t>(); left > 0; --left) value.insert(value.end(), get<typename T::value_type>());
    } else if constexpr (kIs<T, std::optional>) {
      value = get<bool>() ? T(get<typename T::value_type>()) : std::nullopt;
    } else if constexpr (kIs<T, std::variant>) {
      fill_alternative(value, get<size_t>());
    } else {
      std::apply([&](auto&... fields) -> void { (fill(fields), ...); }, fields_of(value));
    }
  }

  template <class... Alternatives>
  void fill_alternative(std::variant<Alternatives...>& value, size_t index) {
    require(index < sizeof...(Alternatives));
    ((index-- == 0 ? fill(value.template emplace<Alternatives>()) : void()), ...);
  }

  void fill(std::filesystem::path& path) { path = get<std::string>(); }

  void fill(Tensor& tensor) {
    const auto dtype = get<DType>();
    if (dtype == DType::Unknown) return;
    const auto shape = get<Shape>();
    const size_t size = byte_count(dtype, shape);
    require(size < kLeastShared || !shared_.empty());
    tensor = {dtype, shape, size < kLeastShared ? take(size) : std::exchange(shared_, shared_.subspan(1)).front()};
  }

  std::span<const Bytes> shared_;
  Bytes rest_;
};

}  // namespace parcel_detail

/// Takes numbers, tensors, paths, standard containers, optionals, variants, and plain structs of all these; nothing
/// that holds a pointer.
template <class T>
Parcel pack(const T& value) {
  parcel_detail::Packer packer;
  packer.put(value);
  return std::move(packer).finish();
}

/// Tensors point into the parcel's bytes.
template <class T>
T unpack(const Parcel& parcel) {
  parcel_detail::Unpacker unpacker(parcel);
  T value = unpacker.get<T>();
  unpacker.finish();
  return value;
}

}  // namespace bitwright

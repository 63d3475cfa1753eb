// The little-endian integers that ZIP and .npy headers are made of.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "bitwright/base/text.h"

namespace bitwright {

inline std::string_view text_field(std::string_view record, size_t offset, size_t size) {
  if (offset > record.size() || size > record.size() - offset) {
    throw error("a header is cut short or damaged; copy or save the file again");
  }
  return record.substr(offset, size);
}

inline uint64_t integer_field(std::string_view record, size_t offset, size_t width) {
  const std::string_view bytes = text_field(record, offset, width);
  uint64_t value = 0;
  for (size_t i = 0; i < width; ++i) value |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  return value;
}

inline void append_integer(std::string& record, uint64_t value, size_t width) {
  for (size_t i = 0; i < width; ++i) record.push_back(static_cast<char>(value >> (8 * i)));
}

}  // namespace bitwright

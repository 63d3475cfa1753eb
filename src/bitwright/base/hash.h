#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

namespace bitwright {

/// `hash` with `bytes` mixed in. It tells inputs apart that differ by accident, and stored files hold it.
inline uint64_t hashed(uint64_t hash, std::span<const std::byte> bytes) {
  for (size_t i = 0; i < bytes.size(); i += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[i], std::min(sizeof word, bytes.size() - i));
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 32U;
  }
  return hash;
}

}  // namespace bitwright

#pragma once
#include <cstdlib>
namespace bitwright {
inline float tune(const char* name, float otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtof(text, nullptr) : otherwise;
}
}  // namespace bitwright

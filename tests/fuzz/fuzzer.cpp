// The libFuzzer program. `--parser=NAME` chooses its target; libFuzzer leaves flags with two dashes alone.
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <vector>

#include "bitwright/base/error.h"
#include "parsers.h"

namespace {

bitwright::fuzz::Parser chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const auto& [name, parser] : bitwright::fuzz::parsers()) {
    for (const char* argument : std::span(*arguments, *count)) {
      if (argument == "--parser=" + std::string(name)) chosen = parser;
    }
  }
  if (chosen != nullptr) return 0;
  for (const auto& [name, parser] : bitwright::fuzz::parsers()) std::cerr << "give --parser=" << name << '\n';
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    chosen(bitwright::Bytes::of(std::vector(data, data + size)));
  } catch (const bitwright::Error&) {
    return 0;
  }
  return 0;
}

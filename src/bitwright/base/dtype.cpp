#include "bitwright/base/dtype.h"

#include <array>

namespace bitwright {
namespace {

struct Facts {
  std::string_view name;
  int bits;
  char kind;  // NumPy's letters
};

// In the order of the enumeration.
constexpr std::array<Facts, 16> kFacts{{
    {"unknown", 8, '?'},
    {"float32", 32, 'f'},
    {"float64", 64, 'f'},
    {"float16", 16, 'f'},
    {"bfloat16", 16, 'f'},
    {"int4", 4, 'i'},
    {"uint4", 4, 'u'},
    {"int8", 8, 'i'},
    {"uint8", 8, 'u'},
    {"int16", 16, 'i'},
    {"uint16", 16, 'u'},
    {"int32", 32, 'i'},
    {"uint32", 32, 'u'},
    {"int64", 64, 'i'},
    {"uint64", 64, 'u'},
    {"bool", 8, 'b'},
}};

const Facts& facts(DType type) { return kFacts.at(static_cast<size_t>(type)); }

}  // namespace

std::string_view to_text(DType type) { return facts(type).name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 1; i < kFacts.size(); ++i) {
    if (kFacts[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

int bits_of(DType type) { return facts(type).bits; }
bool is_float(DType type) { return facts(type).kind == 'f'; }
bool is_integer(DType type) { return facts(type).kind == 'i' || facts(type).kind == 'u'; }
bool is_signed(DType type) { return facts(type).kind == 'i' || facts(type).kind == 'f'; }

}  // namespace bitwright

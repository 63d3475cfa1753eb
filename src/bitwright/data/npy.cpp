#include "bitwright/data/npy.h"

#include <array>
#include <utility>

#include "bitwright/data/fields.h"

namespace bitwright {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::array<std::pair<std::string_view, DType>, 12> kTypeCodes{{
    {"f2", DType::Float16},
    {"f4", DType::Float32},
    {"f8", DType::Float64},
    {"i1", DType::Int8},
    {"i2", DType::Int16},
    {"i4", DType::Int32},
    {"i8", DType::Int64},
    {"u1", DType::UInt8},
    {"u2", DType::UInt16},
    {"u4", DType::UInt32},
    {"u8", DType::UInt64},
    {"b1", DType::Bool},
}};

Error malformed() { return error("not a NumPy array, or its header is damaged; save it with numpy.save"); }

/// What follows `'key':` in a Python dictionary.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const size_t colon = dictionary.find(':', dictionary.rfind(key));
  if (colon == std::string_view::npos) throw malformed();
  return trim(dictionary.substr(colon + 1));
}

/// What lies between the first character of `text` and the next `closer`.
std::string_view enclosed(std::string_view text, char closer) {
  const size_t end = text.find(closer, 1);
  if (end == std::string_view::npos) throw malformed();
  return text.substr(1, end - 1);
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(')) throw malformed();
  Shape shape;
  for (const std::string& part : split(enclosed(text, ')'), ',')) {
    std::string_view digits = trim(part);
    if (digits.ends_with('L')) digits.remove_suffix(1);  // Written by Python 2.
    if (digits.empty()) continue;
    const auto size = number_in<int64_t>(digits);
    if (!size) throw malformed();
    shape.push_back(*size);
  }
  return shape;
}

void parse_type(std::string_view text, NpyHeader& header) {
  if (!text.starts_with('\'') && !text.starts_with('"')) {
    header.contents = "records";
    return;
  }
  std::string_view code = enclosed(text, text.front());
  header.big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  for (const auto& [known, dtype] : kTypeCodes) {
    if (code == known) {
      header.dtype = dtype;
      return;
    }
  }
  if (code.starts_with('O')) {
    header.contents = "pickled Python objects";
  } else {
    header.contents = code.find_first_of("US") == 0 ? "strings" : fmt::format("elements of type '{}'", code);
  }
}

std::string_view code_of(DType dtype) {
  for (const auto& [code, known] : kTypeCodes) {
    if (known == dtype) return code;
  }
  throw error("NumPy has no type {}", to_text(dtype));
}

}  // namespace

NpyHeader parse_npy_header(std::string_view start_of_file) {
  if (!start_of_file.starts_with(kMagic)) throw malformed();
  const uint64_t version = integer_field(start_of_file, kMagic.size(), 1);
  if (version < 1 || version > 3) throw error("version {} of .npy is unknown; save it with numpy.save", version);
  const size_t width = version == 1 ? 2 : 4;
  const size_t length = integer_field(start_of_file, 8, width);

  NpyHeader header{.size = 8 + width + length};
  if (header.size > kLongestNpyHeader) {
    throw error("its header is over the limit of {} bytes; save a plain array of numbers", kLongestNpyHeader);
  }
  const std::string_view dictionary = text_field(start_of_file, 8 + width, length);
  parse_type(value_of(dictionary, "descr"), header);
  header.fortran_order = value_of(dictionary, "fortran_order").starts_with("True");
  header.shape = parse_shape(value_of(dictionary, "shape"));
  return header;
}

std::string npy_header(DType dtype, const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{},", size);
  std::string dictionary = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                       bits_of(dtype) == 8 ? '|' : '<', code_of(dtype), sizes);
  dictionary.append(63 - (10 + dictionary.size()) % 64, ' ').push_back('\n');
  std::string header(kMagic);
  append_integer(header, 1, 2);  // Version 1.0.
  append_integer(header, dictionary.size(), 2);
  return header + dictionary;
}

}  // namespace bitwright

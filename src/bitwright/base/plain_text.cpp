#include "bitwright/base/plain_text.h"

#include <algorithm>

#include "bitwright/base/text.h"

namespace bitwright {

std::string_view plain_text(std::string_view content, size_t most_bytes) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (content.size() > most_bytes) {
    throw error("it has {}, which is over the limit of {}", size_text(content.size()), size_text(most_bytes));
  }
  if (content.find('\0') != std::string_view::npos) throw error("it is not UTF-8 text; save it as UTF-8");
  if (content.starts_with(kByteOrderMark)) content.remove_prefix(kByteOrderMark.size());
  return content;
}

std::string read_plain_text(const Path& path, size_t most_bytes) {
  const Bytes content = map_file(path);
  return at_place(path.string(), [&] { return std::string(plain_text(as_text(content), most_bytes)); });
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  return line;
}

}  // namespace bitwright

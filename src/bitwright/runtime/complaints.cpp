#include "bitwright/runtime/complaints.h"

#include <string_view>

namespace bitwright {
namespace {

/// The length of "PATH:LINE type name(parameters) const [with T = float] " at the start of `text`, or 0.
size_t origin_length(std::string_view text) {
  size_t end = text.find('(');
  for (int depth = 0; end < text.size() && (depth > 0 || text[end] != ' '); ++end) {
    if (text[end] == '(') ++depth;
    if (text[end] == ')') --depth;
  }
  if (end >= text.size()) return 0;
  if (text.substr(end).starts_with(" const ")) end = text.find(' ', end + 1);
  if (text.substr(end).starts_with(" [with ")) end = text.find("] ", end);
  return end < text.size() ? text.find(' ', end) + 1 : 0;
}

}  // namespace

std::string for_users(std::string message) {
  constexpr std::string_view kSource = "/onnxruntime_src/";
  for (size_t at = message.find(kSource); at != std::string::npos; at = message.find(kSource, at + 1)) {
    message.erase(at, origin_length(std::string_view(message).substr(at)));
  }
  for (const std::string_view sign :
       {"is under development", "Could not find an implementation", "Failed to find kernel", "IR version"}) {
    if (message.find(sign) == std::string::npos) continue;
    if (message.ends_with('.')) message.pop_back();
    return message + "; upgrade onnxruntime, or export the model with an older opset or other types";
  }
  return message;
}

}  // namespace bitwright

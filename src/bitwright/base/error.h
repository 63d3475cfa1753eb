#pragma once

#include <stdexcept>
#include <string>

namespace bitwright {

/// Everything that bitwright throws on purpose. The message is one line: where, what was found, what to try.
class Error : public std::runtime_error {
 public:
  /// The values are the command's exit codes.
  enum class Kind {
    Input = 1,          ///< The model, the data or a name in an option cannot be used.
    Usage = 2,          ///< An option or its value is unknown, or options contradict each other.
    Rejected = 3,       ///< The result failed its check.
    Interrupted = 130,  ///< The caller asked to stop.
  };

  explicit Error(const std::string& message, Kind kind = Kind::Input) : std::runtime_error(message), kind_(kind) {}

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

}  // namespace bitwright

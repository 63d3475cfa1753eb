// What Samsung ONE's programs share: flags, their translation into the library's options, and messages.
#pragma once

#include "bitwright/api/one_record.h"
#include "bitwright/cli/one_flags.h"

namespace bitwright::one {

/// Prints, and keeps what was said for the log file.
class Console {
 public:
  explicit Console(std::string program) : program_(std::move(program)) {}

  void set_verbose(bool verbose) { verbose_ = verbose; }
  void print(const std::string& line);
  /// Printed only when verbose.
  void note(const std::string& line);
  void complain(const std::string& line);
  Warn warn() {
    return [this](const std::string& line) { complain("warning: " + line); };
  }
  const std::string& log() const { return log_; }

 private:
  std::string program_;
  bool verbose_ = false;
  std::string log_;
};

/// `own`, followed by each of the groups.
std::vector<Flag> joined(std::vector<Flag> own, const std::vector<std::vector<Flag>>& groups);

std::vector<Flag> record_flags();
RecordOptions record_options(const Flags& flags);
Workers workers_for(const Flags& flags);
/// The data that the flag `name` names, in the format that another flag gives.
Data data_at(const Flags& flags, const std::string& name, const std::string& format_flag = "input_data_format");

/// The types with commas between that a flag gives, if any.
std::vector<DType> types_at(const Flags& flags, const std::string& name);
std::vector<Flag> minmax_flags();
MinMaxOptions minmax_options(const Flags& flags, LayerType type, Config config);

/// These throw a usage error for types that ONE does not take.
void require_float32(const std::string& dtype);
void require_int8_to_uint8(const std::string& from, const std::string& to);

Forced forced(const std::string& name, const std::string& scale, const std::string& zero_point);

/// Throws now if `output` could not be written, or is one of `inputs`.
void require_output(const Path& output, const std::vector<Path>& inputs);
/// Writes Circle, unless the user asked to stop.
void save(const Graph& graph, const Path& path, Console& console);

}  // namespace bitwright::one

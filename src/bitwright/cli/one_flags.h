// The flags of Samsung ONE's programs, from a command line or from a section of a configuration file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "bitwright/base/files.h"

namespace bitwright::one {

struct Flag {
  std::string name;    ///< Without dashes; also the key in a configuration file.
  std::string values;  ///< A word for each value that it takes; empty for a switch.
  std::string help;
  std::string letter;  ///< Its short form, if any.
  bool repeats = false;
  bool positional = false;
};

/// The values that were given, by flag.
class Flags {
 public:
  void add(const std::string& name, const std::vector<std::string>& values);
  /// Takes those flags of `others` that it does not have.
  void fall_back_on(const Flags& others) { values_.insert(others.values_.begin(), others.values_.end()); }

  bool has(const std::string& name) const { return values_.contains(name); }
  /// The values of all its uses, in order.
  std::vector<std::string> all(const std::string& name) const;
  std::string text(const std::string& name, const std::string& otherwise = "") const;
  /// Throws a usage error if it is missing.
  std::string required(const std::string& name) const;
  /// Throws a usage error unless it is a number from `low` to `high`.
  double number(const std::string& name, double otherwise, double low, double high) const;
  int64_t integer(const std::string& name, int64_t otherwise, int64_t low, int64_t high) const;

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

/// These throw a usage error that names the flag.
double parse_number(const std::string& flag, const std::string& text);
int64_t parse_integer(const std::string& flag, const std::string& text);

/// With --help, the result has only the flag "help", which holds the text to print.
Flags parse_flags(const std::string& program, const std::string& description, const std::vector<Flag>& table,
                  const std::vector<std::string>& arguments);

/// One section of an INI file in the dialect of Python's configparser, over its [DEFAULT] section.
Flags read_section(const Path& path, const std::string& section, const std::vector<Flag>& table);

}  // namespace bitwright::one

// Samsung ONE's programs, as commands of bitwright.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace bitwright::one {

class Console;
class Flags;
struct Flag;

struct Program {
  std::string name;
  std::string description;
  std::vector<Flag> (*flags)();
  void (*run)(const Flags& flags, Console& console);
  int usage_code;  ///< The exit code for a wrong command line.
};

const std::vector<Program>& programs();

/// Runs the program that the first argument names, and returns its exit code; nothing if it names none.
std::optional<int> run_program(const std::vector<std::string>& arguments);

}  // namespace bitwright::one

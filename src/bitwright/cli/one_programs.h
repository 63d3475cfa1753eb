// Samsung ONE's programs, as commands of bitwright.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace bitwright::one {

/// Runs the program that the first argument names, and returns its exit code; nothing if it names none.
std::optional<int> run_program(const std::vector<std::string>& arguments);

}  // namespace bitwright::one

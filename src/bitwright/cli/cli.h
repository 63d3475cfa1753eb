#pragma once

#include <string>
#include <vector>

namespace bitwright {

/// The `bitwright` program, given the words after its name. Returns its exit code, and throws nothing.
int run_program(const std::vector<std::string>& arguments);

}  // namespace bitwright

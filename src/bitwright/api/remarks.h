// The commands that have no report, for a caller that also wants what a report would say of the data. Not installed.
#pragma once

#include "bitwright/api/commands.h"

namespace bitwright {

struct Remarks {
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

size_t calibrate(const Model& model, const Data& data, const std::filesystem::path& output, const Recipe& recipe,
                 const Monitor& monitor, Remarks& remarks);

size_t run_to_file(const Model& model, const Data& data, const std::filesystem::path& output, const Recipe& recipe,
                   const Monitor& monitor, Remarks& remarks);

}  // namespace bitwright

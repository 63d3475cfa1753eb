// Finding the worst of many suspects with few measurements, where the harm of a group is about the sum of its members'.
#pragma once

#include <functional>
#include <map>
#include <vector>

namespace bitwright {

using Groups = std::vector<std::vector<size_t>>;

/// Measures at most `width` groups of neighbours, and then splits the worst eighth of that many until they are single.
/// Returns the harm of each suspect that was measured alone: of all, if there are at most `width`.
std::map<size_t, double> narrow_down(const std::vector<size_t>& suspects, size_t width,
                                     const std::function<std::vector<double>(const Groups&)>& measure);

}  // namespace bitwright

#include "bitwright/algorithms/narrow_down.h"

#include <algorithm>
#include <span>

namespace bitwright {
namespace {

constexpr size_t kParts = 4;
constexpr int kMostRounds = 10;

void split_into(Groups& groups, std::span<const size_t> members, size_t most) {
  const size_t parts = std::min(most, members.size());
  for (size_t i = 0; i < parts; ++i) {
    const size_t first = members.size() * i / parts;
    const auto part = members.subspan(first, members.size() * (i + 1) / parts - first);
    groups.emplace_back(part.begin(), part.end());
  }
}

}  // namespace

std::map<size_t, double> narrow_down(const std::vector<size_t>& suspects, size_t width,
                                     const std::function<std::vector<double>(const Groups&)>& measure) {
  std::multimap<double, std::vector<size_t>, std::greater<>> known;
  Groups next;
  split_into(next, suspects, width);
  for (int round = 0; round < kMostRounds && !next.empty(); ++round) {
    const std::vector<double> harm = measure(next);
    for (size_t i = 0; i < next.size(); ++i) known.emplace(harm[i], std::move(next[i]));
    next.clear();
    auto entry = known.begin();
    for (size_t rank = 0; rank < std::max<size_t>(width / 8, 1) && entry != known.end(); ++rank) {
      const bool single = entry->second.size() == 1;
      if (!single) split_into(next, entry->second, kParts);
      entry = single ? std::next(entry) : known.erase(entry);
    }
  }
  std::map<size_t, double> singles;
  for (const auto& [harm, group] : known) {
    if (group.size() == 1) singles[group[0]] = harm;
  }
  return singles;
}

}  // namespace bitwright

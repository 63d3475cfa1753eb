#include "bitwright/data/switches.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

namespace bitwright {
namespace {

using Setting = std::vector<bool>;

Setting setting_of(const Sample& sample) {
  Setting setting;
  for (const Tensor& input : sample) {
    if (input.dtype() == DType::Bool && input.size() == 1) setting.push_back(input.bytes().view[0] != std::byte{0});
  }
  return setting;
}

/// The places in an order, on one side of its cut, by their samples' setting.
using Side = std::map<Setting, std::vector<size_t>>;

/// Reading a sample may run the model, so it stops when every possible setting has one to spare.
Side side_of(const Samples& samples, const std::vector<size_t>& order, size_t first, size_t end) {
  Side side;
  size_t with_spare = 0;
  for (size_t place = first; place < end; ++place) {
    const Setting setting = setting_of(samples.read(order[place]));
    std::vector<size_t>& places = side[setting];
    places.push_back(place);
    if (places.size() == 2 && std::cmp_greater(std::bit_width(++with_spare), setting.size())) break;
  }
  return side;
}

/// Brings one sample of each setting that `to` lacks and `from` has at least `least` of, in exchange for one of the
/// commonest setting.
void bring_over(std::vector<size_t>& order, Side& from, Side& to, size_t least) {
  for (auto& [setting, places] : from) {
    if (places.size() < least || !to[setting].empty()) continue;
    auto& [common, own] = *std::ranges::max_element(to, {}, [](const auto& entry) { return entry.second.size(); });
    if (own.size() < 2) return;
    std::swap(order[places.back()], order[own.back()]);
    to[setting].push_back(own.back());
    from[common].push_back(places.back());
    own.pop_back();
    places.pop_back();
  }
}

bool is_worth_a_look(const Samples& samples, const std::vector<size_t>& order, size_t cut) {
  return cut > 0 && cut < order.size() && !setting_of(samples.read(order[0])).empty();
}

}  // namespace

std::vector<size_t> with_each_setting(const Samples& samples, std::vector<size_t> order, size_t cut) {
  if (!is_worth_a_look(samples, order, cut)) return order;
  Side before = side_of(samples, order, 0, cut);
  Side after = side_of(samples, order, cut, order.size());
  bring_over(order, after, before, 1);
  return order;
}

Parts split_with_each_setting(const Samples& samples, std::vector<size_t> order, size_t cut) {
  Parts parts;
  if (is_worth_a_look(samples, order, cut)) {
    Side before = side_of(samples, order, 0, cut);
    Side after = side_of(samples, order, cut, order.size());
    bring_over(order, before, after, 1);
    bring_over(order, after, before, 2);
    for (const auto& [setting, places] : after) {
      if (places.size() == 1 && before[setting].empty()) parts.shared.push_back(order[places[0]]);
    }
  }
  const auto middle = order.begin() + static_cast<ptrdiff_t>(cut);
  parts.before = parts.shared;
  parts.before.insert(parts.before.end(), order.begin(), middle);
  parts.after.assign(middle, order.end());
  std::ranges::sort(parts.before);
  std::ranges::sort(parts.after);
  return parts;
}

}  // namespace bitwright

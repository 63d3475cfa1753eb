#include "bitwright/plan/ascent.h"

#include <set>
#include <tuple>

namespace bitwright {
namespace {

using Move = std::vector<std::pair<size_t, size_t>>;

struct Totals {
  double error = 0;
  double time = 0;
  double bytes = 0;
  double quantized_weights = 0;  ///< A count of sites.

  void add(const Totals& other, double sign) {
    error += sign * other.error;
    time += sign * other.time;
    bytes += sign * other.bytes;
    quantized_weights += sign * other.quantized_weights;
  }
};

class Climber {
 public:
  Climber(const TradeOff& model, const Prices& prices)
      : model_(model),
        prices_(prices),
        at_(model.sites.size()),
        noises_of_(model.sites.size()),
        offers_(model.noises.size()) {
    for (size_t index = 0; index < model.noises.size(); ++index) {
      for (const size_t site : sites_of(index)) noises_of_[site].push_back(index);
      first_bits_.push_back(bits_of(index));
      now_.add(of_noise(index), 1);
    }
    for (size_t site = 0; site < at_.size(); ++site) {
      now_.add(of_site(site), 1);
      float_time_ += model.sites[site].work;
    }
    start_ = now_;
  }

  Ascent run() {
    Ascent ascent{{step_of({})}};
    for (size_t index = 0; index < offers_.size(); ++index) renew_offers(index);
    while (const Offer* best = best_offer(ascent.ran_out_of_room)) {
      const Move move = best->move;
      now_.add(best->change, 1);
      for (const auto& [site, rung] : move) at_[site] = rung;
      ascent.steps.push_back(step_of(move));
      for (const size_t index : noises_near(move)) renew_offers(index);
    }
    for (size_t index = 0; index < offers_.size(); ++index) ascent.last_errors.push_back(of_noise(index).error);
    return ascent;
  }

 private:
  struct Offer {
    Move move;
    Totals change;
  };
  /// An offer's change of error for its cost, its noise, and its place among that noise's offers. The least is best.
  using Rank = std::tuple<double, size_t, size_t>;

  const Rung& rung_of(size_t site) const { return model_.sites[site].rungs[at_[site]]; }

  std::set<size_t> sites_of(size_t index) const {
    const Noise& noise = model_.noises[index];
    std::set<size_t> sites(noise.readers.begin(), noise.readers.end());
    sites.insert(noise.writers.begin(), noise.writers.end());
    return sites;
  }

  /// To how many bits a site on this rung rounds a noise's values.
  int bits_at(const Noise& noise, size_t site, const Rung& rung) const {
    if (!noise.encoding) return rung.weight_bits;
    return std::ranges::count(noise.readers, site) > 0 ? rung.read_bits : rung.write_bits;
  }

  int bits_of(size_t index) const {
    const Noise& noise = model_.noises[index];
    int bits = noise.at_interface && noise.encoding ? noise.encoding->scheme.bits : 32;
    for (const size_t site : sites_of(index)) bits = std::min(bits, bits_at(noise, site, rung_of(site)));
    return bits;
  }

  Totals of_noise(size_t index) const {
    constexpr double kUnseen = 1e-12;  // So that the path also takes in what no sample reached.
    const Noise& noise = model_.noises[index];
    const int bits = bits_of(index);
    std::set<int> types;
    if (noise.meets_float) types.insert(32);
    if (noise.at_interface && noise.encoding) types.insert(noise.encoding->scheme.bits);
    for (const size_t site : sites_of(index)) types.insert(rung_of(site).write_bits);
    return {.error = bits == 32 ? 0 : (noise.error + kUnseen) * std::pow(4.0, first_bits_[index] - bits),
            .time = static_cast<double>(types.size() - 1) * noise.elements * model_.conversion};
  }

  Totals of_site(size_t site) const {
    const Rung& rung = rung_of(site);
    return {0, model_.sites[site].work * rung.time, rung.bytes, rung.weight_bits < 32 ? 1.0 : 0.0};
  }

  double cost_of(double time, double bytes) const {
    return prices_.time * time / std::max(start_.time, 1.0) + prices_.size * bytes / std::max(start_.bytes, 1.0);
  }

  Ascent::Step step_of(Move move) const {
    return {std::move(move), std::max(now_.error, 1e-30), now_.time / std::max(float_time_, 1.0),
            cost_of(now_.time, now_.bytes)};
  }

  std::set<size_t> noises_of(const Move& move) const {
    std::set<size_t> noises;
    for (const auto& [site, rung] : move) noises.insert(noises_of_[site].begin(), noises_of_[site].end());
    return noises;
  }

  /// Those whose offers the move may have changed.
  std::set<size_t> noises_near(const Move& move) const {
    Move around;
    for (const size_t index : noises_of(move)) {
      for (const size_t site : sites_of(index)) around.emplace_back(site, 0);
    }
    return noises_of(around);
  }

  Totals change_by(Move move) {
    const std::set<size_t> noises = noises_of(move);
    Totals change;
    // The second exchange undoes the first.
    for (const double sign : {-1.0, 1.0}) {
      for (const size_t index : noises) change.add(of_noise(index), sign);
      for (const auto& [site, rung] : move) change.add(of_site(site), sign);
      for (auto& [site, rung] : move) std::swap(at_[site], rung);
    }
    return change;
  }

  /// The cheapest rung that rounds the noise's values to `bits` or more, and is nowhere coarser than the present one.
  std::optional<size_t> cheapest_rung(const Noise& noise, size_t site, int bits) const {
    const Site& own = model_.sites[site];
    const Rung& now = rung_of(site);
    const auto cost = [&](size_t rung) { return cost_of(own.work * own.rungs[rung].time, own.rungs[rung].bytes); };
    std::optional<size_t> best;
    for (size_t i = 0; i < own.rungs.size(); ++i) {
      const Rung& rung = own.rungs[i];
      if (rung.read_bits < now.read_bits || rung.write_bits < now.write_bits || rung.weight_bits < now.weight_bits)
        continue;
      if (bits_at(noise, site, rung) >= bits && (!best || cost(i) < cost(*best))) best = i;
    }
    return best;
  }

  std::vector<Offer> offers_for(size_t index) {
    const Noise& noise = model_.noises[index];
    std::vector<Offer> offers;
    for (const int bits : {8, 9, 16, 32}) {
      Move move;
      for (const size_t site : sites_of(index)) {
        if (bits_at(noise, site, rung_of(site)) >= bits) continue;
        if (const auto rung = cheapest_rung(noise, site, bits)) move.emplace_back(site, *rung);
      }
      const double left = of_noise(index).error;
      const Totals change = change_by(move);
      if (change.error < -1e-6 * left && left > 0) offers.push_back({std::move(move), change});
    }
    return offers;
  }

  Rank rank_of(size_t index, size_t place) const {
    constexpr double kNearlyFree = 1e-5;
    const Totals& change = offers_[index][place].change;
    return {change.error / std::max(cost_of(change.time, change.bytes), kNearlyFree), index, place};
  }

  void renew_offers(size_t index) {
    for (size_t place = 0; place < offers_[index].size(); ++place) ranking_.erase(rank_of(index, place));
    offers_[index] = offers_for(index);
    for (size_t place = 0; place < offers_[index].size(); ++place) ranking_.insert(rank_of(index, place));
  }

  const Offer* best_offer(bool& out_of_room) const {
    for (const auto& [worth, index, place] : ranking_) {
      const Offer& offer = offers_[index][place];
      if (now_.quantized_weights + offer.change.quantized_weights < 1) continue;
      const double added_bytes = now_.bytes + offer.change.bytes - start_.bytes;
      if (offer.change.bytes <= 0 || added_bytes <= prices_.most_added_bytes) return &offer;
      out_of_room = true;
    }
    return nullptr;
  }

  const TradeOff& model_;
  Prices prices_;
  std::vector<size_t> at_;  ///< By site: its rung.
  std::vector<std::vector<size_t>> noises_of_;
  std::vector<std::vector<Offer>> offers_;  ///< By noise.
  std::set<Rank> ranking_;
  std::vector<int> first_bits_;  ///< By noise.
  Totals start_;
  Totals now_;
  double float_time_ = 0;
};

}  // namespace

std::map<size_t, size_t> Ascent::rungs_at(size_t step) const {
  std::map<size_t, size_t> rungs;
  for (size_t i = 0; i <= step; ++i) {
    for (const auto& [site, rung] : steps[i].raised) rungs[site] = rung;
  }
  return rungs;
}

Ascent ascend(const TradeOff& model, const Prices& prices) { return Climber(model, prices).run(); }

}  // namespace bitwright

#include "bitwright/algorithms/channel_fit.h"

namespace bitwright {
namespace {

using Channel = PairedSums::Channel;
using Line = ChannelFit::Line;

/// A fit is worth its freedom if it leaves this share of the difference, or less.
constexpr double kWorthwhile = 0.5;

void add(Channel& sum, const Channel& more) {
  sum = {sum.count + more.count,    sum.x + more.x,   sum.y + more.y,
         sum.xx + more.xx,          sum.xy + more.xy, sum.yy + more.yy,
         sum.range.hull(more.range)};
}

std::vector<Channel> as_one(const std::vector<Channel>& channels) {
  Channel all;
  for (const Channel& channel : channels) add(all, channel);
  return {all};
}

std::vector<Channel> sums_of(size_t count, size_t run, std::span<const float> expected, std::span<const float> actual) {
  std::vector<Channel> channels(count);
  for (size_t i = 0; i < expected.size();) {
    for (Channel& channel : channels) {
      Channel own = channel;
      for (const size_t end = i + run; i < end; ++i) {
        const double x = expected[i];
        const double y = actual[i];
        if (std::isfinite(x + y)) add(own, {1, x, y, x * x, x * y, y * y, {expected[i], expected[i]}});
      }
      channel = own;
    }
  }
  return channels;
}

/// The sums about the means.
Channel centred(const Channel& c) {
  if (c.count == 0) return c;
  return {c.count, 0, 0, c.xx - c.x * c.x / c.count, c.xy - c.x * c.y / c.count, c.yy - c.y * c.y / c.count};
}

bool follows(const Channel& c) { return c.xy > 0 && c.xy * c.xy >= 0.5 * c.xx * c.yy; }

/// A channel that has lost its signal keeps that as its error.
Line line_of(const Channel& c, bool with_offset, float copies) {
  if (c.xx == 0) return {.gain = 0};
  const Channel own = with_offset ? centred(c) : c;
  const double spread = own.xx > 0 && own.yy > 0 ? std::sqrt(own.yy / own.xx) : 1;
  const double gain = follows(own) ? spread : std::max(spread, 1.0);
  return {static_cast<float>(gain), with_offset ? static_cast<float>((c.y - gain * c.x) / c.count) : 0, copies};
}

/// The squared difference that is left, in the float model's units.
double noise_of(const Channel& c, const Line& line) {
  if (line.gain == 0) return 0;
  const double a = line.gain;
  const double b = line.offset;
  return std::max(c.yy - 2 * a * c.xy + a * a * c.xx + b * (b * c.count - 2 * c.y + 2 * a * c.x), 0.0) / (a * a);
}

}  // namespace

struct PairedSums::Candidate {
  ChannelFit plain;  ///< It only leaves out twins.
  ChannelFit fitted;
  double share = 1;  ///< Of the difference, that the fitted one leaves.
};

PairedSums::PairedSums(const Shape& shape, std::span<const float> expected, std::span<const float> actual)
    : has_offsets_(shape.size() < 4) {
  if (expected.empty()) return;
  axes_.push_back(sums_of(shape.empty() ? 1 : shape.back(), 1, expected, actual));
  if (shape.size() > 2) axes_.push_back(sums_of(shape[1], expected.size() / shape[0] / shape[1], expected, actual));
}

void PairedSums::merge(const PairedSums& later) {
  if (empty()) {
    *this = later;
    return;
  }
  for (size_t axis = 0; axis < std::min(axes_.size(), later.axes_.size()); ++axis) {
    std::vector<Channel>& own = axes_[axis];
    const bool varies = own.size() != later.axes_[axis].size();
    if (varies) own = as_one(own);
    const std::vector<Channel> more = varies ? as_one(later.axes_[axis]) : later.axes_[axis];
    for (size_t i = 0; i < own.size(); ++i) add(own[i], more[i]);
  }
}

PairedSums::Candidate PairedSums::best(const std::vector<int>& copies) const {
  Candidate best;
  double least = std::numeric_limits<double>::infinity();
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    const std::vector<Channel>& channels = axes_[axis];
    Candidate own{.plain = {axis == 0, std::vector<Line>(channels.size())}};
    double plain = 0;
    for (size_t i = 0; i < channels.size(); ++i) {
      if (copies.size() == channels.size() && copies[i] > 1) {
        own.plain.lines[i] = {follows(centred(channels[i])) ? 1.0F : 0.0F, 0, static_cast<float>(copies[i])};
      }
      plain += noise_of(channels[i], own.plain.lines[i]);
    }
    own.fitted = own.plain;
    double left = plain;
    for (const int freedom : {1, 2}) {
      const double count = channels[0].count;
      if (count < 2 * freedom || channels.size() == 1 || (freedom == 2 && !has_offsets_)) continue;
      ChannelFit fit = own.plain;
      double noise = 0;
      for (size_t i = 0; i < channels.size(); ++i) {
        if (fit.lines[i].gain != 0) fit.lines[i] = line_of(channels[i], freedom == 2, fit.lines[i].copies);
        noise += noise_of(channels[i], fit.lines[i]) * count / (count - freedom);
      }
      if (noise >= kWorthwhile * left) continue;
      own.fitted = std::move(fit);
      own.share = (left = noise) / plain;
    }
    if (left < least) std::tie(best, least) = std::pair(std::move(own), left);
  }
  return best;
}

double PairedSums::gain_of_fitting(const std::vector<int>& copies) const {
  return 1 / std::max(best(copies).share, 1e-12);
}

ChannelFit PairedSums::fit(const std::vector<int>& copies, bool rescaled) const {
  Candidate own = best(copies);
  return std::move(rescaled ? own.fitted : own.plain);
}

Range PairedSums::range(const ChannelFit& fit) const {
  Range range;
  if (empty()) return range;
  const std::vector<Channel>& channels = axes_[fit.last_axis ? 0 : 1];
  for (size_t i = 0; i < channels.size(); ++i) {
    const auto [gain, offset, copies] = fit.lines[i % fit.lines.size()];
    const Range own = channels[i].range;
    if (gain != 0 && !own.empty()) range = range.hull({gain * own.min + offset, gain * own.max + offset});
  }
  return range;
}

}  // namespace bitwright

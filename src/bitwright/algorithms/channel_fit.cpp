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
Line line_of(const Channel& c, int freedom, int count) {
  const auto copies = static_cast<float>(count);
  if ((count > 1 && !follows(centred(c))) || (freedom > 0 && c.xx == 0)) return {.gain = 0};
  if (freedom == 0) return {.copies = copies};
  const bool with_offset = freedom == 2;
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

ChannelFit PairedSums::fit(const std::vector<int>& copies, bool rescaled) const {
  ChannelFit best;
  double least = std::numeric_limits<double>::infinity();
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    const std::vector<Channel>& channels = axes_[axis];
    const int most = !rescaled || channels.size() == 1 ? 0 : has_offsets_ ? 2 : 1;
    double left = std::numeric_limits<double>::infinity();
    const double count = channels[0].count;
    // No freedom, a gain, and a gain with an offset.
    for (int freedom = 0; freedom <= most && 2 * freedom <= count; ++freedom) {
      ChannelFit fit{axis == 0, std::vector<Line>(channels.size())};
      double noise = 0;
      for (size_t i = 0; i < channels.size(); ++i) {
        fit.lines[i] = line_of(channels[i], freedom, copies.size() == channels.size() ? copies[i] : 1);
        noise += noise_of(channels[i], fit.lines[i]) * count / std::max(count - freedom, 1.0);
      }
      if (noise >= kWorthwhile * left) continue;
      left = noise;
      if (left < least) std::tie(best, least) = std::pair(std::move(fit), left);
    }
  }
  return best;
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

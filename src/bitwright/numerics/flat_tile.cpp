#include "bitwright/numerics/flat_tile.h"

#include <algorithm>

#include "bitwright/numerics/shifted_products.h"

namespace bitwright {
namespace {

/// Rounds up; 0 for a negative `a`.
int64_t steps_to(int64_t a, int64_t step) { return a <= 0 ? 0 : (a + step - 1) / step; }

/// An odd number of cache lines, so that the rows of neighbouring channels fall into different sets of the cache.
int64_t staggered(int64_t size) { return (steps_to(size, 16) | 1) * 16; }

}  // namespace

Sweep Sweep::forward(const WindowAxis& axis) {
  Sweep sweep{.source_size = axis.input, .stride = axis.stride, .count = axis.output, .target_size = axis.output};
  for (int64_t k = 0; k < axis.kernel; ++k) sweep.taps.push_back({k * axis.dilation - axis.pad, k});
  return sweep;
}

Sweep Sweep::backward(const WindowAxis& axis, int64_t phase) {
  Sweep sweep{.source_size = axis.output,
              .stride = 1,
              .count = steps_to(axis.input - phase, axis.stride),
              .target_size = axis.input,
              .target_first = phase,
              .target_step = axis.stride};
  for (int64_t k = 0; k < axis.kernel; ++k) {
    const int64_t distance = phase + axis.pad - k * axis.dilation;
    if (distance % axis.stride == 0) sweep.taps.push_back({distance / axis.stride, k});
  }
  return sweep;
}

FlatTile::Side::Side(const Sweep& own_sweep, Interval own_outputs) : sweep(own_sweep), outputs(own_outputs) {
  if (!sweep.taps.empty()) lowest = std::ranges::min(sweep.taps, {}, &Sweep::Tap::offset).offset;
  origin = outputs.begin * sweep.stride + lowest;
  for (const Sweep::Tap& tap : sweep.taps) {
    reach = std::max(reach, (tap.offset - lowest) / sweep.stride);
    const int64_t phase = (tap.offset - lowest) % sweep.stride;
    if (std::ranges::count(phases, phase) == 0) phases.push_back(phase);
  }
  pitch = outputs.size() + reach;
  // The padding after one row or image can be that before the next.
  if (sweep.stride == 1) pitch -= std::clamp<int64_t>(std::min(-origin, origin + pitch - sweep.source_size), 0, reach);
}

Interval FlatTile::Side::filled(int64_t phase) const {
  return {steps_to(-origin - phase, sweep.stride),
          std::min(steps_to(sweep.source_size - origin - phase, sweep.stride), pitch)};
}

FlatTile::FlatTile(const Sweep& rows, const Sweep& columns, Interval images, Interval band)
    : rows_(rows, band),
      columns_(columns, {0, columns.count}),
      images_(images),
      image_size_(rows_.pitch * columns_.pitch),
      places_((images.size() - 1) * image_size_ + (band.size() - 1) * columns_.pitch + columns.count),
      phase_size_(staggered(places_ + rows_.reach * columns_.pitch + columns_.reach)) {}

int64_t FlatTile::target_stride() const { return staggered(places_ + kRowSlack); }

std::vector<int64_t> FlatTile::shifts(int64_t channels) const {
  const auto phase_and_shift = [](const Side& side, const Sweep::Tap& tap) {
    const int64_t distance = tap.offset - side.lowest;
    const auto phase = std::ranges::find(side.phases, distance % side.sweep.stride);
    return std::pair(phase - side.phases.begin(), distance / side.sweep.stride);
  };
  std::vector<int64_t> all;
  for (const Sweep::Tap& row_tap : rows_.sweep.taps) {
    for (const Sweep::Tap& column_tap : columns_.sweep.taps) {
      const auto [row_phase, down] = phase_and_shift(rows_, row_tap);
      const auto [column_phase, right] = phase_and_shift(columns_, column_tap);
      const int64_t phase = row_phase * std::ssize(columns_.phases) + column_phase;
      all.push_back(phase * phase_size_ + down * columns_.pitch + right);
    }
  }
  const size_t taps = all.size();
  all.resize(taps * channels);
  for (size_t i = taps; i < all.size(); ++i) all[i] = all[i - taps] + source_stride();
  return all;
}

void FlatTile::read_source(const float* source, int64_t channels, Interval some, float* flat) const {
  const int64_t width = columns_.sweep.source_size;
  const int64_t plane = rows_.sweep.source_size * width;
  for (const int64_t row_phase : rows_.phases) {
    for (const int64_t column_phase : columns_.phases) {
      const Interval rows = rows_.filled(row_phase);
      const Interval columns = columns_.filled(column_phase);
      const int64_t from = (rows_.origin + row_phase + rows.begin * rows_.sweep.stride) * width + columns_.origin +
                           column_phase + columns.begin * columns_.sweep.stride;
      float* to = flat + rows.begin * columns_.pitch + columns.begin;
      flat += phase_size_;
      if (rows.size() <= 0 || columns.size() <= 0) continue;
      for (int64_t c = some.begin; c < some.end; ++c) {
        for (int64_t image = images_.begin; image < images_.end; ++image) {
          copy_lattice(
              {source + (image * channels + c) * plane + from, rows_.sweep.stride * width, columns_.sweep.stride},
              {to + (c - some.begin) * source_stride() + (image - images_.begin) * image_size_, columns_.pitch, 1},
              rows.size(), columns.size());
        }
      }
    }
  }
}

/// `visit(index in the target, its pitch there, index in the flat rows)`.
template <class Visit>
void FlatTile::for_each_target_plane(int64_t channels, Interval some, Visit visit) const {
  const Sweep& rows = rows_.sweep;
  const int64_t width = columns_.sweep.target_size;
  const int64_t first =
      (rows.target_first + rows_.outputs.begin * rows.target_step) * width + columns_.sweep.target_first;
  for (int64_t c = some.begin; c < some.end; ++c) {
    for (int64_t image = images_.begin; image < images_.end; ++image) {
      visit((image * channels + c) * rows.target_size * width + first, rows.target_step * width,
            (c - some.begin) * target_stride() + (image - images_.begin) * image_size_);
    }
  }
}

void FlatTile::read_target(const float* target, int64_t channels, Interval some, float* flat) const {
  for_each_target_plane(channels, some, [&](int64_t index, int64_t pitch, int64_t place) {
    copy_lattice({target + index, pitch, columns_.sweep.target_step}, {flat + place, columns_.pitch, 1},
                 rows_.outputs.size(), columns_.outputs.size());
  });
}

void FlatTile::write_target(const float* flat, float* target, int64_t channels, Interval some) const {
  for_each_target_plane(channels, some, [&](int64_t index, int64_t pitch, int64_t place) {
    copy_lattice({flat + place, columns_.pitch, 1}, {target + index, pitch, columns_.sweep.target_step},
                 rows_.outputs.size(), columns_.outputs.size());
  });
}

std::vector<FlatTile> flat_tiles(const Sweep& rows, const Sweep& columns, int64_t images, int64_t places) {
  std::vector<FlatTile> tiles;
  const int64_t plane = rows.count * columns.count;
  if (plane * images == 0) return tiles;
  const int64_t bands = std::clamp<int64_t>(plane / places, 1, rows.count);
  const int64_t bundles = std::clamp<int64_t>(images * plane / places, 1, images);
  for (int64_t bundle = 0; bundle < bundles; ++bundle) {
    for (int64_t band = 0; band < bands; ++band) {
      tiles.emplace_back(rows, columns, Interval{0, images}.part(bundle, bundles),
                         Interval{0, rows.count}.part(band, bands));
    }
  }
  return tiles;
}

}  // namespace bitwright

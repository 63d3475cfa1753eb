#include "bitwright/numerics/convolution.h"

#include <algorithm>
#include <limits>
#include <memory>

#include "bitwright/numerics/flat_tile.h"
#include "bitwright/numerics/shifted_products.h"

namespace bitwright {
namespace {

/// The flat rows of one tile's channels should fit a core's second cache, but not be so short that their ends matter.
int64_t tile_places(const Convolution& shape) {
  constexpr int64_t kCacheFloats = 96'000;
  const int64_t rows = shape.input_channels * shape.rows.stride * shape.columns.stride + shape.output_channels;
  return std::clamp<int64_t>(kCacheFloats * shape.groups / std::max<int64_t>(rows, 1), 384, 1024);
}

/// This thread's flat rows for a source and a target, aligned and zeroed.
std::pair<float*, float*> flat_rows(const FlatTile& tile, int64_t sources, int64_t targets) {
  thread_local std::vector<float> memory;
  const int64_t source_size = sources * tile.source_stride() + kRowSlack;
  memory.assign(source_size + targets * tile.target_stride() + 16, 0);
  void* start = memory.data();
  size_t room = 64;
  auto* first = static_cast<float*>(std::align(64, 0, start, room));
  return {first, first + source_size};
}

/// A share of the work: some groups, and in each of them some of its source and target channels.
struct Share {
  Interval groups;
  Interval sources;
  Interval targets;
};

Interval in_group(Interval channels, int64_t group, int64_t per_group) {
  return {group * per_group + channels.begin, group * per_group + channels.end};
}

/// Where a weight holds each tap of each source channel, for the first target channel.
std::vector<int64_t> weight_offsets(const Convolution& shape, const Sweep& rows, const Sweep& columns, Interval sources,
                                    int64_t source_stride) {
  std::vector<int64_t> offsets;
  for (int64_t c = sources.begin; c < sources.end; ++c) {
    for (const Sweep::Tap& row : rows.taps) {
      for (const Sweep::Tap& column : columns.taps) {
        offsets.push_back(c * source_stride + row.kernel_index * shape.columns.kernel + column.kernel_index);
      }
    }
  }
  return offsets;
}

/// Forward, the source is the convolution's input. Backward it is the gradient of its output.
struct Product {
  Sweep rows;
  Sweep columns;
  bool backward;
  const float* source;
  const float* weight;
  const float* bias;
  float* target;
};

void run(const Convolution& shape, const Product& product, const Parallel& parallel) {
  const int64_t taps = shape.rows.kernel * shape.columns.kernel;
  const int64_t inputs = shape.input_channels / shape.groups;
  const int64_t outputs = shape.output_channels / shape.groups;
  const auto [sources, targets] = product.backward ? std::pair(outputs, inputs) : std::pair(inputs, outputs);
  const int64_t target_stride = product.backward ? taps : inputs * taps;
  const std::vector<int64_t> offsets =
      weight_offsets(shape, product.rows, product.columns, {0, sources}, product.backward ? inputs * taps : taps);

  const std::vector<FlatTile> tiles = flat_tiles(product.rows, product.columns, shape.images, tile_places(shape));
  const int64_t count = std::ssize(tiles);
  const int64_t parts = count % parallel.threads == 0 || count > 8 * parallel.threads ? 1 : parallel.threads;
  parallel.for_each(count * parts, [&](int64_t task) {
    const FlatTile& tile = tiles[task / parts];
    Share share{{0, shape.groups}, {0, sources}, {0, targets}};
    Interval& cut = shape.groups > 1 ? share.groups : share.targets;
    cut = cut.part(task % parts, parts);
    const auto [flat_source, flat_target] = flat_rows(tile, sources, share.targets.size());
    const std::vector<int64_t> shifts = tile.shifts(sources);
    for (int64_t group = share.groups.begin; group < share.groups.end; ++group) {
      const Interval own = in_group(share.targets, group, targets);
      const float* weight = product.weight + group * outputs * inputs * taps + share.targets.begin * target_stride;
      tile.read_source(product.source, sources * shape.groups, in_group(share.sources, group, sources), flat_source);
      combine_rows({weight, own.size(), target_stride, offsets}, {flat_source, shifts, tile.places()},
                   product.bias != nullptr ? product.bias + own.begin : nullptr, flat_target, tile.target_stride());
      tile.write_target(flat_target, product.target, targets * shape.groups, own);
    }
  });
}

/// The stretch of the input that one output reads, in steps of the dilation.
Interval inside(const WindowAxis& axis, int64_t output) {
  Interval kernel{0, axis.kernel};
  const int64_t first = output * axis.stride - axis.pad;
  while (kernel.size() > 0 && first + kernel.begin * axis.dilation < 0) ++kernel.begin;
  while (kernel.size() > 0 && first + (kernel.end - 1) * axis.dilation >= axis.input) --kernel.end;
  return {first + kernel.begin * axis.dilation, first + kernel.end * axis.dilation};
}

}  // namespace

void convolve(const Convolution& shape, const float* x, const float* w, const float* bias, float* y,
              const Parallel& parallel) {
  run(shape, {Sweep::forward(shape.rows), Sweep::forward(shape.columns), false, x, w, bias, y}, parallel);
}

void input_gradient(const Convolution& shape, const float* dy, const float* w, float* dx, const Parallel& parallel) {
  for (int64_t row_phase = 0; row_phase < shape.rows.stride; ++row_phase) {
    for (int64_t column_phase = 0; column_phase < shape.columns.stride; ++column_phase) {
      run(shape,
          {Sweep::backward(shape.rows, row_phase), Sweep::backward(shape.columns, column_phase), true, dy, w, nullptr,
           dx},
          parallel);
    }
  }
}

void weight_gradient(const Convolution& shape, const float* x, const float* dy, float* dw, const Parallel& parallel) {
  const int64_t taps = shape.rows.kernel * shape.columns.kernel;
  const int64_t inputs = shape.input_channels / shape.groups;
  const int64_t outputs = shape.output_channels / shape.groups;
  const Sweep rows = Sweep::forward(shape.rows);
  const Sweep columns = Sweep::forward(shape.columns);
  const std::vector<FlatTile> tiles = flat_tiles(rows, columns, shape.images, 2 * tile_places(shape));
  std::fill_n(dw, shape.output_channels * inputs * taps, 0);

  // Threads share the weight and not the tiles, so that each element is summed in one order.
  parallel.for_each(parallel.threads, [&](int64_t part) {
    Share share{{0, shape.groups}, {0, inputs}, {0, outputs}};
    Interval& cut = shape.groups > 1 ? share.groups : inputs > outputs ? share.sources : share.targets;
    cut = cut.part(part, parallel.threads);
    const std::vector<int64_t> offsets = weight_offsets(shape, rows, columns, share.sources, taps);
    for (const FlatTile& tile : tiles) {
      const auto [flat_x, flat_dy] = flat_rows(tile, share.sources.size(), share.targets.size());
      const std::vector<int64_t> shifts = tile.shifts(share.sources.size());
      for (int64_t group = share.groups.begin; group < share.groups.end; ++group) {
        const Interval own = in_group(share.targets, group, outputs);
        tile.read_source(x, shape.input_channels, in_group(share.sources, group, inputs), flat_x);
        tile.read_target(dy, shape.output_channels, own, flat_dy);
        correlate_rows({dw + own.begin * inputs * taps, own.size(), inputs * taps, offsets},
                       {flat_x, shifts, tile.places()}, flat_dy, tile.target_stride());
      }
    }
  });
}

void max_pool_gradient(int64_t planes, const WindowAxis& rows, const WindowAxis& columns, const float* x,
                       const float* dy, float* dx, const Parallel& parallel) {
  std::vector<Interval> column_windows;
  for (int64_t column = 0; column < columns.output; ++column) column_windows.push_back(inside(columns, column));
  parallel.for_each(planes, [&](int64_t plane) {
    const int64_t size = rows.input * columns.input;
    const float* in = x + plane * size;
    const float* gradient = dy + plane * rows.output * columns.output;
    float* out = dx + plane * size;
    std::fill_n(out, size, 0);
    for (int64_t row = 0; row < rows.output; ++row) {
      const Interval down = inside(rows, row);
      for (const Interval& across : column_windows) {
        int64_t winner = -1;
        float largest = -std::numeric_limits<float>::infinity();
        for (int64_t r = down.begin; r < down.end; r += rows.dilation) {
          for (int64_t i = r * columns.input + across.begin; i < r * columns.input + across.end;
               i += columns.dilation) {
            winner += static_cast<int64_t>(in[i] > largest) * (i - winner);  // A branch would be mispredicted.
            largest = std::max(largest, in[i]);
          }
        }
        if (winner >= 0) out[winner] += *gradient;
        ++gradient;
      }
    }
  });
}

}  // namespace bitwright

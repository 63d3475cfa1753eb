#include "bitwright/data/binding.h"

#include <algorithm>

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

constexpr uint64_t kLargestSample = 2'000'000'000;
constexpr size_t kMostSamples = 100'000'000;

bool matches(const Shape& shape, const Value& input) {
  const auto agree = [](int64_t size, const Dim& dim) { return dim.size < 0 || dim.size == size; };
  return !input.shape || std::ranges::equal(shape, *input.shape, agree);
}

Shape with_batch(int64_t batch, Shape shape) {
  shape.insert(shape.begin(), batch);
  return shape;
}

/// The shape in which `input` takes one sample of this shape.
std::optional<Shape> as_sample(const Shape& shape, const Value& input) {
  if (matches(shape, input)) return shape;
  if (matches(with_batch(1, shape), input)) return with_batch(1, shape);
  if (shape == Shape{1} && input.shape->empty()) return Shape{};
  return std::nullopt;
}

struct Division {
  Shape shape;
  int64_t rows = 1;  ///< Per sample. Zero when the array has no axis to divide.
};

std::optional<Division> as_stack(const Shape& shape, const Value& input) {
  if (shape.empty()) {
    if (const auto scalar = as_sample(shape, input)) return Division{*scalar, 0};
    return std::nullopt;
  }
  const Shape row(shape.begin() + 1, shape.end());
  if (const auto sample = as_sample(row, input)) return Division{*sample, 1};
  const int64_t batch = input.shape->empty() ? 0 : input.shape->front().size;
  if (batch > 1 && matches(with_batch(batch, row), input)) return Division{with_batch(batch, row), batch};
  return std::nullopt;
}

bool fits(const Array& array, const Value& input, Holding holding) {
  return array.dtype != DType::Unknown && ((holding != Holding::Stack && as_sample(array.shape, input)) ||
                                           (holding != Holding::OneSample && as_stack(array.shape, input)));
}

std::string describe(const Array& array) { return array.name.empty() ? "the array" : fmt::format("'{}'", array.name); }

std::string describe(const Value& input) {
  return fmt::format("input '{}' {}", input.name, input.shape ? to_text(*input.shape) : "of any shape");
}

std::string listing(const std::vector<Array>& arrays) {
  std::vector<std::string> entries;
  for (const Array& array : arrays) {
    entries.push_back((array.name.empty() ? "" : describe(array) + " ") + to_text(array.shape));
  }
  return join_some(entries, 5);
}

/// Whether the last three axes would fit with the channels at their other end.
bool has_other_layout(const Shape& shape, const Value& input) {
  if (shape.size() < 3 || input.shape->size() != 4) return false;
  const Shape tail(shape.end() - 3, shape.end());
  const int64_t batch = input.shape->front().size;
  const auto would_fit = [&](int a, int b, int c) { return matches({batch, tail[a], tail[b], tail[c]}, input); };
  return !would_fit(0, 1, 2) && (would_fit(2, 0, 1) || would_fit(1, 2, 0));
}

void require_fit(const Array& array, const Value& input, Holding holding) {
  if (array.dtype == DType::Unknown) {
    throw error("{} holds {}, but {} needs numbers; save a plain array, such as numpy.stack(samples)", describe(array),
                array.contents, describe(input));
  }
  if (fits(array, input, holding)) return;
  std::string_view advice = "give each sample that shape, with or without the batch axis";
  if (holding == Holding::Stack) advice = "stack samples of that shape along a first axis";
  if (holding == Holding::OneSample && as_stack(array.shape, input)) {
    advice = "a folder holds one sample per file, so name this file itself or split it";
  }
  if (has_other_layout(array.shape, input)) advice = "transpose it, as the channels seem to be on the wrong axis";
  throw error("{} has shape {}, which does not fit {}; {}", describe(array), to_text(array.shape), describe(input),
              advice);
}

const Array* named(const std::vector<Array>& arrays, const Value& input) {
  const auto is_it = [&](const Array& array) { return array.name == input.name; };
  if (std::ranges::count_if(arrays, is_it) > 1) throw error("several arrays are named '{}'; keep one", input.name);
  const auto found = std::ranges::find_if(arrays, is_it);
  return found == arrays.end() ? nullptr : &*found;
}

Array choose_for_lone_input(const std::vector<Array>& arrays, const Value& input, Holding holding) {
  if (const Array* array = named(arrays, input)) return *array;
  if (arrays.size() == 1) return arrays[0];
  std::vector<Array> fitting;
  std::ranges::copy_if(arrays, std::back_inserter(fitting), [&](const Array& a) { return fits(a, input, holding); });
  if (fitting.empty()) {
    throw error("none of its arrays ({}) fits {}; give numbers of that shape", listing(arrays), describe(input));
  }
  if (fitting.size() > 1) {
    throw error("several arrays ({}) fit {}; name the right one '{}'", listing(fitting), describe(input), input.name);
  }
  return fitting[0];
}

/// Whether the names are only those that numpy.savez gives to arrays without one.
bool is_positional(const std::vector<Array>& arrays, const std::vector<Value>& inputs) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i].name != fmt::format("arr_{}", i)) return false;
  }
  return std::ranges::any_of(inputs, [&](const Value& input) { return named(arrays, input) == nullptr; });
}

/// One array per input.
std::vector<Array> choose(const std::vector<Array>& arrays, const std::vector<Value>& inputs, Holding holding) {
  if (arrays.empty()) throw error("it holds no arrays; give one for each of the model's inputs");
  if (inputs.size() == 1) return {choose_for_lone_input(arrays, inputs[0], holding)};
  const bool unnamed = std::ranges::all_of(arrays, [](const Array& array) { return array.name.empty(); });
  if ((unnamed || is_positional(arrays, inputs)) && arrays.size() == inputs.size()) return arrays;

  std::vector<Array> chosen;
  for (const Value& input : inputs) {
    const Array* array = named(arrays, input);
    if (array == nullptr) {
      std::vector<std::string> names;
      for (const Value& each : inputs) names.push_back(each.name);
      throw error("no array is named after {}, found {}; name one array after each input: {}", describe(input),
                  listing(arrays), join_some(names, 8));
    }
    chosen.push_back(*array);
  }
  return chosen;
}

/// Whether an item of a stream is better read as several samples. A model whose inputs have one axis at most may
/// well take a whole signal along it, so there the axis is not taken for a batch.
bool is_batch(const std::vector<Array>& arrays, const std::vector<Value>& inputs) {
  bool whole = true;
  bool divisible = true;
  std::optional<int64_t> rows;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = arrays[i].shape;
    const auto division = as_stack(shape, inputs[i]);
    if (!division) return false;
    whole = whole && as_sample(shape, inputs[i]);
    if (shape.empty()) continue;
    divisible = divisible && division->rows == 1 && division->shape.size() == shape.size() &&
                rows.value_or(shape[0]) == shape[0];
    rows = shape[0];
  }
  const bool has_rows = std::ranges::any_of(arrays, [](const Array& array) { return array.shape.size() > 1; });
  return !whole || (divisible && has_rows);
}

Binding bind_sample(const std::vector<Array>& arrays, const std::vector<Value>& inputs) {
  Binding binding;
  for (size_t i = 0; i < inputs.size(); ++i) {
    require_fit(arrays[i], inputs[i], Holding::OneSample);
    binding.feeds.push_back({arrays[i], *as_sample(arrays[i].shape, inputs[i])});
  }
  return binding;
}

Binding bind_stack(const std::vector<Array>& arrays, const std::vector<Value>& inputs) {
  Binding binding;
  std::optional<size_t> counted_by;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Division division = *as_stack(arrays[i].shape, inputs[i]);
    binding.feeds.push_back({arrays[i], division.shape, division.rows == 0});
    if (division.rows == 0) continue;
    const size_t count = arrays[i].shape[0] / division.rows;
    if (counted_by && count != binding.count) {
      throw error("input '{}' gets {} from {}, but input '{}' gets {} from {}; give each the same number",
                  inputs[*counted_by].name, counted(binding.count, "sample"), to_text(arrays[*counted_by].shape),
                  inputs[i].name, count, to_text(arrays[i].shape));
    }
    counted_by = i;
    binding.count = count;
    binding.batch = std::max(binding.batch, division.rows);
    binding.left_over = std::max(binding.left_over, arrays[i].shape[0] % division.rows);
  }
  return binding;
}

void require_within_limits(const Binding& binding) {
  if (binding.count > kMostSamples) {
    throw error("{} samples are over the limit of {}; use fewer", binding.count, kMostSamples);
  }
  for (const Feed& feed : binding.feeds) {
    const uint64_t size = byte_count(feed.array.dtype, feed.shape);
    if (size > kLargestSample) {
      throw error("one sample of {} takes {}, over the limit of {}; use smaller samples", describe(feed.array),
                  size_text(size), size_text(kLargestSample));
    }
  }
}

}  // namespace

Binding bind_arrays(const std::vector<Array>& arrays, const std::vector<Value>& inputs, Holding holding) {
  const std::vector<Array> chosen = choose(arrays, inputs, holding);
  for (size_t i = 0; i < inputs.size(); ++i) require_fit(chosen[i], inputs[i], holding);
  const bool stack = holding == Holding::Stack || (holding == Holding::SampleOrBatch && is_batch(chosen, inputs));
  Binding binding = stack ? bind_stack(chosen, inputs) : bind_sample(chosen, inputs);
  require_within_limits(binding);
  return binding;
}

}  // namespace bitwright

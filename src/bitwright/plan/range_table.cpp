#include <nlohmann/json.hpp>
#include <set>

#include "bitwright/base/csv.h"
#include "bitwright/base/text.h"
#include "bitwright/plan/plan.h"
#include "bitwright/plan/range_table_forms.h"

namespace bitwright {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMostBytes = 16'000'000;
constexpr int kDeepest = 4;

/// Refuses deep nesting, and keys that would silently replace each other. The parser's own callback for that takes
/// quadratic time.
class Screen final : public nlohmann::json_sax<Json> {
 public:
  explicit Screen(std::string file) : file_(std::move(file)) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) throw error("{}: '{}' is listed twice; keep one", file_, name);
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& failure) override {
    const std::string_view message = failure.what();
    throw error("{} is not valid JSON: {:.200}", file_, message.substr(message.find(' ') + 1));
  }

 private:
  bool open() {
    if (std::ssize(keys_) == kDeepest) throw error("{} is nested too deeply for a range table", file_);
    keys_.emplace_back();
    return true;
  }

  bool close() {
    keys_.pop_back();
    return true;
  }

  std::string file_;
  std::vector<std::set<std::string>> keys_;
};

/// With its version, or a bare object of names as Python dumps MXNet's.
RangeTable table_from_json(std::string_view text, const std::string& file) {
  Screen screen(file);
  Json::sax_parse(text, &screen, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
  Json ranges = Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  if (!ranges.is_object()) throw error(R"({}: a range table is an object, such as {{"conv0_output": [-1, 1]}})", file);
  if (ranges.contains("version") && !ranges["version"].is_array()) {
    const Json& version = ranges["version"];
    if (!version.is_number()) throw error("{}: 'version' must be the number {}", file, kRangeTableVersion);
    require_table_version(fmt::to_string(version.get<double>()), file);
    ranges.erase("version");
  }
  if (ranges.contains("ranges") && ranges["ranges"].is_object()) {
    if (ranges.size() > 1) throw error("{}: only 'version' may stand beside 'ranges'", file);
    ranges = Json(ranges["ranges"]);
  }
  RangeTable table;
  for (const auto& [name, pair] : ranges.items()) {
    if (!pair.is_array() || pair.size() != 2 || !pair[0].is_number() || !pair[1].is_number()) {
      throw error("{}: the range of '{}' is {:.60}; write two numbers, as in [-1, 1]", file, name, pair.dump());
    }
    table.push_back(range_row(name, pair[0].get<double>(), pair[1].get<double>(), file));
  }
  return table;
}

/// A row on each line, in the table's order.
std::string to_json(const RangeTable& table) {
  std::vector<std::string> rows;
  for (const RangeRow& row : table) {
    const std::string name = Json(row.name).dump(-1, ' ', false, Json::error_handler_t::replace);
    rows.push_back(fmt::format("\n    {}: [{}, {}]", name, row.range.min, row.range.max));
  }
  return fmt::format("{{\n  \"version\": {},\n  \"ranges\": {{{}\n  }}\n}}\n", kRangeTableVersion, join(rows, ","));
}

}  // namespace

void require_table_version(std::string_view version, const std::string& place) {
  if (version == kRangeTableVersion) return;
  throw error("{}: the range table has version {:.20}, and this bitwright reads {}; upgrade it", place, version,
              kRangeTableVersion);
}

RangeRow range_row(std::string name, double min, double max, std::string place) {
  for (const double end : {min, max}) {
    if (std::abs(end) <= kMaskMagnitude) continue;
    throw error("{}: the range of '{}' ends at {}; give a finite number within {} of zero", place, name, end,
                kMaskMagnitude);
  }
  if (min > max) throw error("{}: the range of '{}' is reversed: its min {} is over its max {}", place, name, min, max);
  return {std::move(name), {static_cast<float>(min), static_cast<float>(max)}, std::move(place)};
}

RangeTable read_range_table(const Path& path) {
  const std::string file = path.string();
  const Bytes bytes = map_file(path);
  if (bytes.view.size() > kMostBytes) throw error("{}: a range table may hold at most {}", file, size_text(kMostBytes));
  const std::string_view text = table_text(bytes, file);
  const std::string_view start = trim(text);
  if (start.empty()) throw error("{} is empty; write one with --save-range-table", file);
  const bool is_json = start.starts_with('{') || start.starts_with('[') || suffix_of(path) == ".json";
  return is_json ? table_from_json(text, file) : table_from_csv(text, file);
}

void write_range_table(const RangeTable& table, const Path& path) {
  write_text(path, suffix_of(path) == ".json" ? to_json(table) : to_csv(table));
}

}  // namespace bitwright

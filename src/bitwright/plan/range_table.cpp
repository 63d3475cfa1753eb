#include "bitwright/base/text.h"
#include "bitwright/plan/json_text.h"
#include "bitwright/plan/plan.h"
#include "bitwright/plan/range_table_forms.h"

namespace bitwright {
namespace {

using Json = nlohmann::ordered_json;

/// With its version, or a bare object of names as Python dumps MXNet's.
RangeTable table_from_json(Json ranges, const std::string& file) {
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
  const std::string text = read_plain_text(path, kMostSettingsBytes);
  const std::string_view start = trim(text);
  if (start.empty()) throw error("{} is empty; write one with --save-range-table", file);
  const bool is_json = start.starts_with('{') || start.starts_with('[') || suffix_of(path) == ".json";
  return is_json ? table_from_json(read_json(path), file) : table_from_csv(text, file);
}

void write_range_table(const RangeTable& table, const Path& path) {
  write_text(path, suffix_of(path) == ".json" ? to_json(table) : to_csv(table));
}

}  // namespace bitwright

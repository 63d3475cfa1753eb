// The report as a page: the files of page/, which draw the JSON that is put among them.
#include <nlohmann/json.hpp>

#include "bitwright/report/report.h"

namespace bitwright {
namespace {

constexpr std::string_view kPlace = "REPORT_JSON";

constexpr const char* kPage =
#include "report_page.inc"
    ;

}  // namespace

std::string to_html(const Report& report) {
  const std::string_view page(kPage);
  const size_t place = page.rfind(kPlace);
  std::string html(page.substr(0, place));
  for (const char letter : nlohmann::ordered_json::parse(to_json(report)).dump(-1, ' ', true)) {
    // Only "</script" or "<!--" could lead out of the element, and JSON has a "<" only within a string.
    html += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  return html.append(page.substr(place + kPlace.size()));
}

}  // namespace bitwright

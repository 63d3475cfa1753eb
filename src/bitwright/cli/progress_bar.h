#pragma once

#include <string>

#include "bitwright/base/monitor.h"
#include "bitwright/report/report.h"

namespace bitwright {

/// Draws progress on stderr if that is a terminal, and else has no `progress`. The bar is cleared when a task ends, and
/// when the last copy of the monitor goes.
Monitor terminal_monitor();

/// A line on stderr, also if that is a log.
void show_epoch(const Epoch& epoch);

/// The bar's text, `seconds` into a task: "Calibrating [#####---------------] 25/100, 12 s left".
std::string progress_line(std::string_view task, size_t done, size_t total, double seconds);

}  // namespace bitwright

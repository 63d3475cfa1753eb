#include "bitwright/cli/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <memory>

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

using Clock = std::chrono::steady_clock;

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { draw(""); }

  void update(std::string_view task, size_t done, size_t total) {
    if (total > 0 && done >= total) {
      task_.clear();
      return draw("");
    }
    const auto now = Clock::now();
    // What follows a comma, such as a loss, changes within a task.
    if (const std::string_view name = task.substr(0, task.find(',')); name != task_) {
      task_ = name;
      started_ = now;
    } else if (now - drawn_ < std::chrono::milliseconds(100)) {
      return;
    }
    drawn_ = now;
    const std::string line =
        progress_line(printable(task), done, total, std::chrono::duration<double>(now - started_).count());
    draw(line.substr(0, terminal_width() - 1));
  }

 private:
  /// Overwrites with spaces, which needs no escape codes.
  void draw(const std::string& line) {
    if (line.empty() && shown_ == 0) return;
    const std::string text = fmt::format("\r{:{}}{}", line, shown_, line.empty() ? "\r" : "");
    static_cast<void>(std::fputs(text.c_str(), stderr));
    shown_ = line.size();
  }

  std::string task_;
  Clock::time_point started_;
  Clock::time_point drawn_;
  size_t shown_ = 0;
};

}  // namespace

std::string progress_line(std::string_view task, size_t done, size_t total, double seconds) {
  constexpr size_t kCells = 20;
  if (total == 0) return done == 0 ? fmt::format("{} ...", task) : fmt::format("{} ... {}", task, done);
  done = std::min(done, total);
  std::string line =
      fmt::format("{} [{:-<{}}] {}/{}", task, std::string(kCells * done / total, '#'), kCells, done, total);
  if (done == 0 || seconds < 0.5) return line;
  const double left = std::ceil(seconds * static_cast<double>(total - done) / static_cast<double>(done));
  return left < 100 ? fmt::format("{}, {:.0f} s left", line, left)
                    : fmt::format("{}, {:.0f} min left", line, left / 60);
}

void show_epoch(const Epoch& epoch) { static_cast<void>(std::fputs((to_text(epoch) + "\n").c_str(), stderr)); }

Monitor terminal_monitor() {
  if (isatty(STDERR_FILENO) == 0) return {};
  return {.progress = [bar = std::make_shared<ProgressBar>()](std::string_view task, size_t done, size_t total) {
    bar->update(task, done, total);
  }};
}

}  // namespace bitwright

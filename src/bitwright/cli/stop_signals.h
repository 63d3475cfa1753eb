#pragma once

#include <csignal>

namespace bitwright {

/// While one exists, a first SIGINT or SIGTERM only asks the work to stop, and a second ends the process.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  static bool received();
  static void throw_if_received();

 private:
  struct sigaction previous_interrupt_{};
  struct sigaction previous_terminate_{};
};

}  // namespace bitwright

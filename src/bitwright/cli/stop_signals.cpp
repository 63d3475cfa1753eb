#include "bitwright/cli/stop_signals.h"

#include <atomic>

#include "bitwright/base/error.h"

namespace bitwright {
namespace {

std::atomic<bool> stop_requested;

void on_signal(int number) {
  if (!stop_requested.exchange(true)) return;
  static_cast<void>(std::signal(number, SIG_DFL));
  static_cast<void>(std::raise(number));
}

}  // namespace

StopSignals::StopSignals() {
  stop_requested = false;
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &previous_interrupt_);
  sigaction(SIGTERM, &action, &previous_terminate_);
}

StopSignals::~StopSignals() {
  sigaction(SIGINT, &previous_interrupt_, nullptr);
  sigaction(SIGTERM, &previous_terminate_, nullptr);
}

bool StopSignals::received() { return stop_requested; }

void StopSignals::throw_if_received() {
  if (received()) throw Error("interrupted", Error::Kind::Interrupted);
}

}  // namespace bitwright

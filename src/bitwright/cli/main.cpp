#include <csignal>

#include "bitwright/cli/cli.h"

int main(int argc, char** argv) {
  // A write past `ulimit -f` then fails as on a full disk, as it does under Python.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  return bitwright::run_program({argv + 1, argv + argc});
}

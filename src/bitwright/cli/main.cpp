#include "bitwright/cli/cli.h"

int main(int argc, char** argv) { return bitwright::run_program({argv + 1, argv + argc}); }

#include <bitwright/bitwright.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: consumer MODEL DATA OUTPUT\n";
    return 2;
  }
  try {
    const bitwright::Result result = bitwright::quantize(argv[1], std::filesystem::path(argv[2]));
    std::cout << to_text(result.report());
    result.save(argv[3]);
  } catch (const bitwright::Error& error) {
    std::cerr << error.what() << '\n';
    return static_cast<int>(error.kind());
  }
}

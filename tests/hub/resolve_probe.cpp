// resolve_probe MODEL [without-weights]: prints the path that a command would open for MODEL, then its own peak
// resident size in bytes. It lets the tests use models that hold no real weights.
#include <cstdio>
#include <exception>
#include <string>

#include "app/model_argument.h"
#include "base/machine.h"

int main(int argc, char** argv) {
  try {
    const auto files = argc > 2 ? sluice::ModelFiles::without_weights : sluice::ModelFiles::all;
    std::puts(sluice::resolve_model(argc > 1 ? argv[1] : "", files).c_str());
    std::puts(std::to_string(sluice::peak_resident_bytes()).c_str());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

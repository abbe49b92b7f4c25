#include "app/commands.h"

int main(int argc, char** argv) {
  return sluice::run_command_line(argc, argv, []([[maybe_unused]] sluice::Command& program) {
    sluice::add_tokenize_command(program);
  });
}

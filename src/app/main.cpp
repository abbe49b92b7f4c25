#include "app/commands.h"
#include "embed/probe.h"

int main(int argc, char** argv) {
  sluice::embed::become_probe_if_asked(argc, argv);
  return sluice::run_command_line(argc, argv, [](sluice::Command& program) {
    sluice::add_run_command(program);
    sluice::add_serve_command(program);
    sluice::add_plan_command(program);
    sluice::add_score_command(program);
    sluice::add_embed_command(program);
    sluice::add_bench_command(program);
    sluice::add_top_command(program);
    sluice::add_tokenize_command(program);
    sluice::add_template_command(program);
    sluice::add_connect_command(program);
    sluice::add_pull_command(program);
    sluice::add_list_command(program);
    sluice::add_remove_command(program);
    sluice::add_quantize_command(program);
    sluice::add_install_onnx_command(program);
    sluice::add_qualify_command(program);
  });
}

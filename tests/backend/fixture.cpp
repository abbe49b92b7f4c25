#include "backend/fixture.h"

#include "cpu/cpu_backend.h"
#include "cuda/cuda_backend.h"

namespace sluice::testing {
namespace {

std::vector<std::string> backend_names() {
  std::vector<std::string> names = cpu::usable_isas();
  names.emplace_back("cuda");
  return names;
}

std::string test_suffix(const ::testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::erase(name, '-');
  return name;
}

}  // namespace

void EveryBackend::SetUp() {
  if (GetParam() != "cuda") {
    rig_.emplace(cpu::open_backend(GetParam(), 2));
    return;
  }
  const cuda::GpuSurvey survey = cuda::survey_gpus();
  if (survey.usable.empty()) {
    GTEST_SKIP() << (survey.obstacle.empty() ? "this machine has no NVIDIA GPU" : survey.obstacle);
  }
  rig_.emplace(cuda::open_backend(survey.usable.front().index, std::nullopt));
}

double EveryBackend::tolerance(TensorType type) {
  if (GetParam() == "cuda") {
    return 2e-3;  // both operands are rounded to half precision
  }
  if (GetParam() != "scalar" && is_quantised(type)) {
    return eight_bit_tolerance;
  }
  return 2e-5;
}

Rig EveryInstructionSet::new_rig(int threads) { return Rig(cpu::open_backend(GetParam(), threads)); }

INSTANTIATE_TEST_SUITE_P(, EveryBackend, ::testing::ValuesIn(backend_names()), test_suffix);
INSTANTIATE_TEST_SUITE_P(, EveryInstructionSet, ::testing::ValuesIn(cpu::usable_isas()), test_suffix);

}  // namespace sluice::testing

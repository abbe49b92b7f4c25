sluice_tests(cuda backend_trials sluice_cuda)

if(TARGET sluice_cuda_runtime)
  enable_language(CUDA)
  add_library(cuda_trap OBJECT trap.cu)
  get_target_property(architectures sluice_cuda_kernels CUDA_ARCHITECTURES)
  set_target_properties(cuda_trap PROPERTIES CUDA_ARCHITECTURES "${architectures}" CUDA_STANDARD 17)

  target_sources(cuda_tests PRIVATE $<TARGET_OBJECTS:cuda_trap> lost_context.cpp low_bit.cpp names.cpp obstacles.cpp)
  target_link_libraries(cuda_tests PRIVATE sluice_cuda_runtime)
endif()

sluice_tests(cuda backend_trials sluice_cuda)

if(TARGET sluice_cuda_runtime)
  target_sources(cuda_tests PRIVATE obstacles.cpp)
  target_link_libraries(cuda_tests PRIVATE sluice_cuda_runtime)
endif()

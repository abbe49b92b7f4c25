sluice_tests(engine sluice_engine)

add_executable(sampler_probe sampler_probe.cpp)
set_target_properties(sampler_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(sampler_probe PRIVATE sluice_engine)

find_package(rapidcheck REQUIRED)

sluice_tests(engine sluice_engine rapidcheck)

foreach(probe drafts_probe engine_probe sampler_probe tiers_probe)
  add_executable(${probe} ${probe}.cpp)
  set_target_properties(${probe} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${probe} PRIVATE -O1)
  target_link_libraries(${probe} PRIVATE sluice_engine)
  target_include_directories(${probe} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
endforeach()
add_library(stand_in_gpu OBJECT stand_in_gpu.cpp)
target_compile_options(stand_in_gpu PRIVATE -O1)
target_link_libraries(stand_in_gpu PRIVATE sluice_engine)
target_include_directories(stand_in_gpu PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(drafts_probe PRIVATE stand_in_gpu)
target_link_libraries(tiers_probe PRIVATE stand_in_gpu)

sluice_fuzzer(stored_page fuzz_stored_page.cpp sluice_engine)

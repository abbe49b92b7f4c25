sluice_tests(server sluice_server)

add_executable(scripted_server scripted_server.cpp scripted_model.cpp)
set_target_properties(scripted_server PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_include_directories(scripted_server PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(scripted_server PRIVATE -O1)
target_link_libraries(scripted_server PRIVATE sluice_app)

add_executable(hit_rates hit_rates.cpp)
target_link_libraries(hit_rates PRIVATE sluice_experts)

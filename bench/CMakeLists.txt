add_executable(hit_rates hit_rates.cpp)
target_link_libraries(hit_rates PRIVATE sluice_experts)

add_executable(gpu_products gpu_products.cpp)
target_link_libraries(gpu_products PRIVATE sluice_cuda)

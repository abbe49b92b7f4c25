add_library(sluice_cuda STATIC hardware.cpp without_toolkit.cpp)
target_link_libraries(sluice_cuda PUBLIC sluice_backend)

sluice_layer(model USES sluice_experts)
include(${PROJECT_SOURCE_DIR}/cmake/Families.cmake)

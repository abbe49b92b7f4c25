find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
sluice_layer(base USES fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

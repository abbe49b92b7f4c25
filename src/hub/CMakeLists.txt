find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
sluice_layer(hub USES sluice_base HIDES sluice_format CURL::libcurl OpenSSL::Crypto)
target_compile_definitions(sluice_hub PRIVATE SLUICE_VERSION="${PROJECT_VERSION}")

find_package(Boost 1.74 REQUIRED CONFIG)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
sluice_layer(server USES sluice_engine sluice_embed sluice_monitor HIDES Boost::headers PkgConfig::prometheus)
sluice_embed_dashboard(sluice_server)
sluice_embed(sluice_server openapi_json ${CMAKE_CURRENT_SOURCE_DIR}/openapi.json)

# Where it inlines the move of a std::variant, GCC sees uninitialised members in the alternatives that are not held.
target_compile_options(sluice_server PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

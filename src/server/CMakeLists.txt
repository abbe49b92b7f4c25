find_package(Boost 1.74 REQUIRED CONFIG)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
sluice_layer(server USES sluice_engine HIDES Boost::headers PkgConfig::prometheus)
sluice_embed_dashboard(sluice_server)

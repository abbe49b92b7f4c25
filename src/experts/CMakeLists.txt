pkg_check_modules(liburing REQUIRED IMPORTED_TARGET liburing)
sluice_layer(experts USES sluice_backend HIDES PkgConfig::liburing)

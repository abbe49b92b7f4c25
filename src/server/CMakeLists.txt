find_package(Boost 1.74 REQUIRED CONFIG)
sluice_layer(server USES sluice_engine HIDES Boost::headers)

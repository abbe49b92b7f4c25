sluice_layer(server USES sluice_engine)

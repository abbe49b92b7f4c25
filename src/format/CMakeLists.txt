sluice_layer(format USES sluice_base)

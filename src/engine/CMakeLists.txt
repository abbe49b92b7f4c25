sluice_layer(engine USES sluice_model sluice_text HIDES sluice_cpu sluice_cuda)

sluice_layer(model USES sluice_experts)

sluice_tests(experts sluice_experts)

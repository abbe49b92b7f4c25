sluice_tests(base sluice_base)

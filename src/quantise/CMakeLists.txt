sluice_layer(quantise USES sluice_format HIDES sluice_model sluice_text)

# Fused arithmetic would make a file's bytes depend on the processor. The search only sees finite weights, and saying
# so lets its comparisons become single instructions.
target_compile_options(sluice_quantise PRIVATE -ffp-contract=off)
set_source_files_properties(encode.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
set_source_files_properties(search.cpp PROPERTIES COMPILE_OPTIONS "-ffinite-math-only;-fno-signed-zeros")

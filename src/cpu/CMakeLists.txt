file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(sluice_cpu STATIC ${sources} isa/scalar.cpp isa/scalar_encoder.cpp isa/scalar_recurrent.cpp)
target_link_libraries(sluice_cpu PUBLIC sluice_backend)
target_compile_options(sluice_cpu PRIVATE $<$<CONFIG:Release>:-O3>)

# Only these files are compiled for more than the architecture's baseline. Their vector arguments never cross into
# another file, so the compiler's notes on how those are passed do not apply.
function(instruction_set source)
  target_sources(sluice_cpu PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${ARGN};-ffp-contract=fast;-Wno-psabi")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  instruction_set(isa/avx2.cpp ${avx2} -mtune=znver3)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mtune=icelake-server)
  instruction_set(isa/avx512.cpp ${avx512})
  instruction_set(isa/amx.cpp ${avx512} -mavx512bf16 -mamx-tile -mamx-bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  instruction_set(isa/neon.cpp -march=armv8.2-a+dotprod)
endif()

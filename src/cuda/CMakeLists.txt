# sluice_cuda has the same front door with and without the CUDA toolkit.
add_library(sluice_cuda STATIC hardware.cpp)
target_link_libraries(sluice_cuda PUBLIC sluice_backend PRIVATE sluice_monitor)

option(SLUICE_CUDA_AS_CONSUMER "Run on any card as on a consumer one: compute capability 8.0, 99 KB of shared memory" OFF)

if(SLUICE_CUDA)
  # The toolkit's packages leave nvcc off the PATH.
  find_program(SLUICE_NVCC NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc
               HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES bin)
endif()
if(SLUICE_CUDA AND SLUICE_NVCC)
  execute_process(COMMAND ${SLUICE_NVCC} --version OUTPUT_VARIABLE nvcc_banner)
  string(REGEX MATCH "release ([0-9]+)" nvcc_release "${nvcc_banner}")
  set(nvcc_major ${CMAKE_MATCH_1})
endif()
if(NOT nvcc_major GREATER_EQUAL 12)
  if(SLUICE_CUDA)
    message(STATUS "Building without CUDA: found no nvcc of version 12 or later")
  endif()
  target_sources(sluice_cuda PRIVATE without_toolkit.cpp)
  return()
endif()

# Code for 8.0 runs on every 8.x card, and the driver compiles the PTX of 9.0 for later ones.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
set(CMAKE_CUDA_COMPILER ${SLUICE_NVCC} CACHE FILEPATH "The CUDA compiler")
enable_language(CUDA)

# The runtime is linked statically, and loads the driver only when it is first called.
find_library(SLUICE_CUDART cudart_static HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} REQUIRED)
add_library(sluice_cuda_runtime INTERFACE)
target_include_directories(sluice_cuda_runtime SYSTEM INTERFACE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(sluice_cuda_runtime INTERFACE ${SLUICE_CUDART} Threads::Threads ${CMAKE_DL_LIBS} rt)

# A library of objects, so that the folders which link sluice_cuda need not know the CUDA language.
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
if(CMAKE_UNITY_BUILD)
  sluice_group_kernels(kernels)
endif()
add_library(sluice_cuda_kernels OBJECT ${kernels})
target_include_directories(sluice_cuda_kernels PRIVATE ${PROJECT_SOURCE_DIR}/src)
# CMake learnt this flag only in 3.25.2.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set_target_properties(sluice_cuda_kernels PROPERTIES CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON CUDA_EXTENSIONS OFF)
target_compile_options(sluice_cuda_kernels PRIVATE --expt-relaxed-constexpr -Xfatbin=-compress-all)

# The source as it is for 8.0, made into code for 9.0 too, so that a Hopper card takes no path of its own.
if(SLUICE_CUDA_AS_CONSUMER)
  set_target_properties(sluice_cuda_kernels PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(sluice_cuda_kernels PRIVATE "-gencode=arch=compute_80,code=[compute_80,sm_90]")
  set_source_files_properties(launcher.cpp PROPERTIES COMPILE_DEFINITIONS SLUICE_CUDA_AS_CONSUMER)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(hardware|without_toolkit)\\.cpp$")
target_sources(sluice_cuda PRIVATE ${sources} $<TARGET_OBJECTS:sluice_cuda_kernels>)
target_link_libraries(sluice_cuda PRIVATE sluice_cuda_runtime)

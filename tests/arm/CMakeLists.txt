# On x86-64, the NEON kernels are cross-compiled and tested under qemu-user.
find_program(SLUICE_ARM_COMPILER aarch64-linux-gnu-g++)
find_program(SLUICE_ARM_EMULATOR qemu-aarch64)
find_path(SLUICE_GTEST_SOURCE src/gtest-all.cc PATHS /usr/src/googletest/googletest)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64" OR SLUICE_SANITIZE)
  return()
endif()
if(NOT SLUICE_ARM_COMPILER OR NOT SLUICE_ARM_EMULATOR OR NOT SLUICE_GTEST_SOURCE)
  add_test(NAME backend_on_arm COMMAND sh -c "echo 'needs qemu-user, g++-aarch64-linux-gnu and googletest'; exit 77")
  set_tests_properties(backend_on_arm PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

include(ExternalProject)
ExternalProject_Add(
  arm
  SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/cross
  BINARY_DIR ${CMAKE_CURRENT_BINARY_DIR}/cross
  CMAKE_ARGS -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=${SLUICE_ARM_COMPILER}
             -DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER} -DGTEST_SOURCE=${SLUICE_GTEST_SOURCE}
             -DCMAKE_UNITY_BUILD=${CMAKE_UNITY_BUILD}
  BUILD_ALWAYS ON
  INSTALL_COMMAND "")
add_test(NAME backend_on_arm COMMAND ${SLUICE_ARM_EMULATOR} cross/backend_tests --gtest_filter=*/neon)
set_tests_properties(backend_on_arm PROPERTIES FAIL_REGULAR_EXPRESSION " 0 tests from")

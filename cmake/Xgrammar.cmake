# Fetches xgrammar's pinned source into .deps, and makes the library `xgrammar` from it.
#
# Its wheels will not do: their static library, where they have one, holds only GCC 14's link-time code.

set(xgrammar_version 0.2.9)
set(xgrammar_sha256 87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90)
set(xgrammar_name xgrammar-${xgrammar_version})
set(xgrammar_root ${PROJECT_SOURCE_DIR}/.deps/${xgrammar_name})

if(NOT EXISTS ${xgrammar_root})
  message(STATUS "Fetching ${xgrammar_name}")
  set(download ${PROJECT_BINARY_DIR}/xgrammar-download)
  file(WRITE ${download}/requirements.txt "xgrammar==${xgrammar_version} --hash=sha256:${xgrammar_sha256}\n")
  execute_process(
    COMMAND python3 -m pip download --quiet --no-deps --no-binary xgrammar --requirement requirements.txt
    WORKING_DIRECTORY ${download}
    RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "pip could not fetch ${xgrammar_name} (${status}). Install python3-pip and try again, "
                        "or unpack ${xgrammar_name}.tar.gz in .deps yourself.")
  endif()
  # Unpacked aside and then renamed, so that an interrupted run leaves no half of it.
  set(unpacked ${PROJECT_SOURCE_DIR}/.deps/unpacking)
  set(parts LICENSE NOTICE cpp include 3rdparty/picojson 3rdparty/dlpack/include)
  list(TRANSFORM parts PREPEND ${xgrammar_name}/)
  file(ARCHIVE_EXTRACT INPUT ${download}/${xgrammar_name}.tar.gz DESTINATION ${unpacked} PATTERNS ${parts})
  file(RENAME ${unpacked}/${xgrammar_name} ${xgrammar_root})
  file(REMOVE_RECURSE ${download} ${unpacked})
endif()

file(GLOB xgrammar_sources ${xgrammar_root}/cpp/*.cc ${xgrammar_root}/cpp/support/*.cc
     ${xgrammar_root}/cpp/converter_ext/*.cc)

# One correction, made in a copy. In a string whose length it counts, xgrammar allows raw control characters, which JSON
# does not, and no escape even where there is only a least length.
set(converter ${xgrammar_root}/cpp/json_schema_converter.cc)
set(corrected ${PROJECT_BINARY_DIR}/xgrammar/json_schema_converter.cc)
file(READ ${converter} source)
string(REPLACE [[{{'"', '"'}, {'\\', '\\'}, {'\r', '\r'}, {'\n', '\n'}}, true);]]
               [[{{0, 0x1f}, {'"', '"'}, {'\\', '\\'}}, true);
      if (spec.max_length == -1) {
        int32_t least = Repeat(rule_name + "_characters", character, spec.min_length, spec.min_length);
        return Sequence({ByteString("\""), least, RuleRef(kBasicStringSub)});
      }]] source "${source}")
file(WRITE ${corrected}.new "${source}")
configure_file(${corrected}.new ${corrected} COPYONLY)
list(REMOVE_ITEM xgrammar_sources ${converter})
list(APPEND xgrammar_sources ${corrected})
set_source_files_properties(${corrected} PROPERTIES INCLUDE_DIRECTORIES ${xgrammar_root}/cpp)

add_library(xgrammar STATIC ${xgrammar_sources})
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(xgrammar SYSTEM PUBLIC ${xgrammar_root}/include ${xgrammar_root}/3rdparty/dlpack/include
                           PRIVATE ${xgrammar_root}/3rdparty/picojson)
# Its messages go to text/grammar/compiler.cpp, not to the terminal.
target_compile_definitions(xgrammar PRIVATE XGRAMMAR_LOG_CUSTOMIZE=1 XGRAMMAR_ENABLE_CPPTRACE=0)
target_compile_options(xgrammar PRIVATE -w -O1 -fno-sanitize=undefined)
target_link_libraries(xgrammar PRIVATE Threads::Threads)

# What only reads a schema, or is never called, is not worth the time that optimising it takes.
set(xgrammar_cold ${xgrammar_sources})
list(FILTER xgrammar_cold INCLUDE REGEX "converter|structural_tag|printer|testing")
set_source_files_properties(${xgrammar_cold} PROPERTIES COMPILE_OPTIONS -O0)

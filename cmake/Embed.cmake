# Puts files inside the program. This file is also the script that the build runs for each.

# sluice_embed(TARGET NAME FILE)
# Gives TARGET the bytes of FILE, which may be made by the build, as `const std::string_view sluice::embedded::NAME`.
# Its user declares that `extern`: a generated header would be missing for tools that run before the build.
function(sluice_embed target name file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded/${name}.cpp)
  add_custom_command(
    OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} -Dname=${name} -Dfile=${file} -Dsource=${source} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${file} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    COMMENT "Embedding ${name}"
    VERBATIM)
  target_sources(${target} PRIVATE ${source})
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${file} digits HEX)
  file(SIZE ${file} size)
  string(REGEX REPLACE ".." "\\\\x\\0" escapes "${digits}")
  file(WRITE ${source} "#include <string_view>\nnamespace sluice::embedded {\n"
                       "extern constexpr std::string_view ${name}(\"${escapes}\", ${size});\n}\n")
endif()

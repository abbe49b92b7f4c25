pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
include(${PROJECT_SOURCE_DIR}/cmake/Xgrammar.cmake)

sluice_layer(text USES sluice_format HIDES PkgConfig::PCRE2 PkgConfig::UTF8PROC xgrammar)

# Bundles the dashboard in web/ with the system's marked, DOMPurify and highlight.js. Needs esbuild, but not Node.js.

# sluice_embed_dashboard(TARGET)
# Embeds dashboard_html, dashboard_js, dashboard_css and dashboard_svg in TARGET.
function(sluice_embed_dashboard target)
  set(homes /usr/share/nodejs /usr/share/javascript /usr/local/lib/node_modules /usr/lib/node_modules)
  find_program(SLUICE_ESBUILD esbuild REQUIRED)
  find_file(SLUICE_MARKED NAMES marked.umd.js marked.js PATHS ${homes} PATH_SUFFIXES marked/lib marked REQUIRED)
  find_path(SLUICE_DOMPURIFY_HOME dompurify/package.json PATHS ${homes} REQUIRED)
  find_path(SLUICE_HIGHLIGHT_HOME highlight.js/lib/highlight.js PATHS ${homes} REQUIRED)

  set(web ${PROJECT_SOURCE_DIR}/web)
  set(out ${PROJECT_BINARY_DIR}/web)
  # Debian's node-marked would bring Node.js with it. libjs-marked has the same file, but not where an import looks.
  configure_file(${SLUICE_MARKED} ${out}/packages/marked.js COPYONLY)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${web}/*.ts ${web}/*.css)
  add_custom_command(
    OUTPUT ${out}/dashboard.js ${out}/dashboard.css
    COMMAND ${CMAKE_COMMAND} -E env NODE_PATH=${out}/packages:${SLUICE_DOMPURIFY_HOME}:${SLUICE_HIGHLIGHT_HOME}
            ${SLUICE_ESBUILD} dashboard=${web}/src/main.ts dashboard=${web}/styles/main.css --outdir=${out}
            --bundle --minify --target=es2020 --legal-comments=eof --log-level=warning
    DEPENDS ${sources} ${web}/tsconfig.json ${out}/packages/marked.js
    COMMENT "Bundling the dashboard"
    VERBATIM)

  sluice_embed(${target} dashboard_html ${web}/index.html)
  sluice_embed(${target} dashboard_js ${out}/dashboard.js)
  sluice_embed(${target} dashboard_css ${out}/dashboard.css)
  sluice_embed(${target} dashboard_svg ${web}/icon.svg)
endfunction()

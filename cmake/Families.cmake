# Tells src/model/family.cpp which files src/model/families holds, so that a new family is one new file.
set(sluice_model_folder ${CMAKE_CURRENT_LIST_DIR}/../src/model)
file(GLOB families CONFIGURE_DEPENDS ${sluice_model_folder}/families/*.cpp)
list(TRANSFORM families REPLACE "^.*/(.*)\\.cpp$" "\\1")
list(JOIN families "," families)
set_source_files_properties(${sluice_model_folder}/family.cpp PROPERTIES COMPILE_DEFINITIONS SLUICE_FAMILIES=${families})

# The saved files are compiled in, so that the test program can be carried to another machine.
file(GLOB saved_files CONFIGURE_DEPENDS versions/*.safetensors ../toolbox/fixtures/*.safetensors)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${saved_files})
set(arrays "#pragma once\n")
foreach(path IN LISTS saved_files)
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE ".." "0x\\0," bytes ${digits})
  string(APPEND arrays "inline constexpr unsigned char ${name}[] = {${bytes}};\n")
endforeach()
file(CONFIGURE OUTPUT saved_versions.hpp CONTENT "${arrays}")
target_include_directories(test_main PUBLIC ${CMAKE_CURRENT_BINARY_DIR})

add_executable(export_writer export/write.cpp)
target_link_libraries(export_writer PRIVATE nnlayers::nnlayers)

add_script_test("an exported header runs on its own" exported-header $<TARGET_FILE:export_writer> ${CMAKE_CXX_COMPILER}
                ${PROJECT_BINARY_DIR}/tests/docs)
add_executable(export_names export/names.cpp)
target_link_libraries(export_names PRIVATE nnlayers::nnlayers)
add_script_test("no exported name clashes with <cmath>" exported-names $<TARGET_FILE:export_names> ${CMAKE_CXX_COMPILER})

add_script_test("a decimal-comma C locale changes no file" decimal-comma $<TARGET_FILE:nnlayers_tests>)

nnlayers_header_library(doctest VERSION 2.4 TARGET doctest::doctest
                        GIT https://github.com/doctest/doctest.git TAG v2.5.2 INCLUDE .)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
set(device_sources ${sources})
list(FILTER device_sources EXCLUDE REGEX "^(cpu|host)/")
nnlayers_compile_for_both_devices(${device_sources})
if(NNLAYERS_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS cuda/*_test.cu)
endif()

# Tests take far longer to compile than to run. So their host code is only lightly optimised, and with no card
# here they are compiled for Hopper alone.
string(REPLACE "-O3" "-O1" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
string(REPLACE "-O3" "-O1" CMAKE_CUDA_FLAGS_RELEASE "${CMAKE_CUDA_FLAGS_RELEASE}")
add_compile_definitions(DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
# doctest uses __COUNTER__, and Debian's includes <ciso646>.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-c2y-extensions;-Wno-cpp>")
if(CMAKE_CUDA_ARCHITECTURES STREQUAL "90a-real;75-virtual")
  set(CMAKE_CUDA_ARCHITECTURES 90a-real)
endif()

add_library(test_main OBJECT main.cpp)
target_include_directories(test_main PUBLIC .)
target_link_libraries(test_main PUBLIC nnlayers::nnlayers nnlayers_doctest)

# CTest asks the program for its cases each time it starts.
function(add_doctest_program program label)
  add_executable(${program} ${ARGN})
  target_link_libraries(${program} PRIVATE test_main)
  nnlayers_make_portable(${program})
  file(GENERATE OUTPUT ${program}.cmake CONTENT "set(program [[$<TARGET_FILE:${program}>]])\nset(label ${label})
include([[${PROJECT_SOURCE_DIR}/cmake/doctest_cases.cmake]])\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/${program}.cmake)
endfunction()

add_doctest_program(nnlayers_tests unit ${sources} ${cuda_sources})

# Compiles together the files that match the patterns. Each keeps its names in a namespace of its own.
function(group_tests group)
  file(GLOB members ${ARGN})
  nnlayers_compile_together(nnlayers_tests ${group} ${members})
endfunction()

# Two groups for nvcc, which take up to 2.5 GB each, keep two cores busy.
group_tests(both_devices *_test.cpp)
group_tests(toolbox toolbox/*_test.cpp io/*_test.cpp cuda/evaluator_test.cu cuda/stream_test.cu)
group_tests(cpu cpu/*_test.cpp)
group_tests(host host/*_test.cpp)

file(GLOB sweep_sources CONFIGURE_DEPENDS sweep/*.cpp toolbox/*_test.cpp)
nnlayers_compile_for_both_devices(${sweep_sources})
add_doctest_program(nnlayers_sweep full EXCLUDE_FROM_ALL ${sweep_sources})
target_compile_definitions(nnlayers_sweep PRIVATE NNL_OTHER_PRECISIONS)  # see toolbox/support.hpp

if(NOT NNLAYERS_CUDA)
  add_test(NAME "the build has CUDA [gpu]" COMMAND sh -c [[test "$NNLAYERS_REQUIRE_GPU" = 1 && exit 1 || exit 77]])
  set_tests_properties("the build has CUDA [gpu]" PROPERTIES SKIP_RETURN_CODE 77)
endif()

# Runs a shell script from the current folder. Status 77 means skipped.
function(add_script_test name script)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN} COMMAND_EXPAND_LISTS)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

add_subdirectory(compile_errors)
add_subdirectory(cpu)
add_subdirectory(docs)
add_subdirectory(examples)
add_subdirectory(fuzz)
add_subdirectory(interop)
add_subdirectory(io)
add_subdirectory(package)
add_subdirectory(structure)

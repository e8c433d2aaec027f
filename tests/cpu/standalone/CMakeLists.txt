# The CPU device and its tests alone. Unlike the file readers, they need no compiled library, so a cross compiler
# is all that it takes to build them for another processor.
cmake_minimum_required(VERSION 4.4)
project(nnlayers_cpu_tests LANGUAGES CXX)

get_filename_component(PROJECT_SOURCE_DIR ../../.. ABSOLUTE)
include(${PROJECT_SOURCE_DIR}/cmake/dependencies.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/language.cmake)
add_compile_options(-O1 -Wall -Wextra)

file(GLOB sources ${PROJECT_SOURCE_DIR}/src/core/*.cpp ${PROJECT_SOURCE_DIR}/src/train/*.cpp)
add_library(nnlayers STATIC ${sources})
target_include_directories(nnlayers PUBLIC ${PROJECT_SOURCE_DIR}/include)
nnlayers_link_package(Threads Threads::Threads)
add_subdirectory(${PROJECT_SOURCE_DIR}/src/cpu cpu)

nnlayers_header_library(doctest VERSION 2.4 TARGET doctest::doctest
                        GIT https://github.com/doctest/doctest.git TAG v2.5.2 INCLUDE .)
file(GLOB_RECURSE tests RELATIVE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/tests/*_test.cpp)
list(FILTER tests EXCLUDE REGEX "^(cuda|host|io)/|^toolbox/(layers|mixed_steps|training)_")  # these need a GPU or files
list(APPEND tests main.cpp)
list(TRANSFORM tests PREPEND ${PROJECT_SOURCE_DIR}/tests/)
add_executable(cpu_tests ${tests})
target_include_directories(cpu_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(cpu_tests PRIVATE nnlayers nnlayers_doctest)

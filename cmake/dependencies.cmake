# Each dependency comes from the system if it is there, and otherwise from a pinned tag.

include(FetchContent)
include(${CMAKE_CURRENT_LIST_DIR}/as_needed.cmake)

# Downloads a tag's sources without running their build, and sets <name>_SOURCE_DIR.
function(nnlayers_fetch name repository tag)
  message(STATUS "nnlayers: ${name} is not installed, so fetching ${tag} from ${repository}")
  set(shallow ON)
  if(tag MATCHES "^[0-9a-f]+$")
    set(shallow OFF)  # a shallow clone cannot reach a commit by its hash
  endif()
  set(content nnlayers_${name})  # a parent project may declare the same library for itself
  FetchContent_Declare(${content} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ${shallow}
                       SOURCE_SUBDIR no-build)
  FetchContent_MakeAvailable(${content})
  FetchContent_GetProperties(${content} SOURCE_DIR sources)
  set(${name}_SOURCE_DIR ${sources} PARENT_SCOPE)
endfunction()

# Defines the target nnlayers_<package> for a header-only library. The library links it as
# $<BUILD_INTERFACE:nnlayers_<package>>, since users of an installed copy do not need it.
#   nnlayers_header_library(<package> VERSION <least> TARGET <imported> GIT <url> TAG <tag> INCLUDE <folder>)
function(nnlayers_header_library package)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "VERSION;TARGET;GIT;TAG;INCLUDE" "")
  add_library(nnlayers_${package} INTERFACE)
  set(usable ON)
  if(NOT TARGET ${arg_TARGET})
    # Asked for a version, xsimd and Eigen would refuse any later major one.
    find_package(${package} QUIET)
    if(NOT ${package}_FOUND OR ${package}_VERSION VERSION_LESS arg_VERSION)
      set(usable OFF)
    endif()
  endif()
  if(usable)
    target_link_libraries(nnlayers_${package} INTERFACE ${arg_TARGET})
  else()
    nnlayers_fetch(${package} ${arg_GIT} ${arg_TAG})
    target_include_directories(nnlayers_${package} SYSTEM INTERFACE ${${package}_SOURCE_DIR}/${arg_INCLUDE})
  endif()
endfunction()

# Links the library to a system package that its users' programs link too, so the installed package finds it.
function(nnlayers_link_package package target)
  find_package(${package} REQUIRED)
  target_link_libraries(nnlayers PRIVATE ${target})
  set_property(GLOBAL APPEND PROPERTY nnlayers_linked_packages ${package})
endfunction()

# Compiles a fetched C library into ours, which keeps the installed package whole. C must be enabled.
function(nnlayers_embed_c_library name folder)
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE sources)
  add_library(nnlayers_${name} OBJECT ${sources})
  set_target_properties(nnlayers_${name} PROPERTIES C_VISIBILITY_PRESET hidden)
  target_compile_options(nnlayers_${name} PRIVATE -w)
  target_include_directories(nnlayers SYSTEM PRIVATE ${folder})
  target_sources(nnlayers PRIVATE $<TARGET_OBJECTS:nnlayers_${name}>)
endfunction()

# Shared by the build and the installed package.

# Whether nobody has chosen CUDA architectures. Enabling CUDA caches nvcc's default under this help text; that
# is its oldest card, whose code has none of our fast paths.
function(nnlayers_architectures_unchosen result)
  get_property(help CACHE CMAKE_CUDA_ARCHITECTURES PROPERTY HELPSTRING)
  set(${result} OFF PARENT_SCOPE)
  if(NOT "$ENV{CUDAARCHS}" STREQUAL "")
    return()
  endif()
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES
     OR (help STREQUAL "CUDA architectures" AND CMAKE_CUDA_ARCHITECTURES STREQUAL 75
         AND CMAKE_CUDA_ARCHITECTURES STREQUAL "$CACHE{CMAKE_CUDA_ARCHITECTURES}"))
    set(${result} ON PARENT_SCOPE)
  endif()
endfunction()

# Makes `architectures` the default for every target declared from here on, the user's too.
function(nnlayers_default_architectures architectures)
  set(help "The cards to compile CUDA code for")
  nnlayers_architectures_unchosen(unchosen)
  if(unchosen)
    message(STATUS "nnlayers: CMAKE_CUDA_ARCHITECTURES was not set, so it is now ${architectures}")
    set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "${help}" FORCE)
  elseif(NOT "$ENV{CUDAARCHS}" STREQUAL "")
    # Under CMake's help text, a later configure without the variable would take 75 for nvcc's default.
    set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}" CACHE STRING "${help}")
    set_property(CACHE CMAKE_CUDA_ARCHITECTURES PROPERTY HELPSTRING "${help}")
  endif()
endfunction()

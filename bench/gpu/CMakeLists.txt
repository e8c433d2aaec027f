add_executable(gpu_kernels kernels.cu)
target_link_libraries(gpu_kernels PRIVATE nnlayers::nnlayers CUDA::cublas)

add_executable(gpu_evaluators evaluators.cu)
target_link_libraries(gpu_evaluators PRIVATE nnlayers::nnlayers)

add_executable(gpu_operations operations.cu)
target_link_libraries(gpu_operations PRIVATE nnlayers::nnlayers)

add_executable(gpu_streaming streaming.cu)
target_link_libraries(gpu_streaming PRIVATE nnlayers::nnlayers)

add_library(gpu_features MODULE ../features.cpp)
set_source_files_properties(../features.cpp PROPERTIES LANGUAGE CUDA)
set_target_properties(gpu_features PROPERTIES PREFIX "" OUTPUT_NAME features)
target_link_libraries(gpu_features PRIVATE nnlayers::nnlayers)

add_executable(gpu_networks networks.cpp)
target_link_libraries(gpu_networks PRIVATE nnlayers::nnlayers)

# Compiles network.cu for one workload and precision.
function(add_network workload precision)
  foreach(field name layers activation loss)
    string(JSON ${field} GET "${workload}" ${field})
  endforeach()
  string(REGEX REPLACE "[][ \n]" "" layers "${layers}")
  set(target gpu_${name}_${precision})
  file(CONFIGURE OUTPUT ${target}.hpp CONTENT [[
constexpr const char* name = "@name@ @precision@";
using Model = nn::Mlp<nn::@activation@, @layers@>;
using Loss = nn::@loss@;
using Precision = nn::@precision@;
]] @ONLY)
  add_library(${target} OBJECT network.cu)
  target_compile_definitions(${target} PRIVATE NNL_WORKLOAD="${CMAKE_CURRENT_BINARY_DIR}/${target}.hpp")
  target_link_libraries(${target} PRIVATE nnlayers::nnlayers)
  target_link_libraries(gpu_networks PRIVATE ${target})
endfunction()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS workloads.json)
file(READ workloads.json workloads)
string(JSON count LENGTH "${workloads}")
math(EXPR last "${count} - 1")
foreach(position RANGE ${last})
  string(JSON workload GET "${workloads}" ${position})
  foreach(kind half f32 chart)
    string(JSON value ERROR_VARIABLE lacks_${kind} GET "${workload}" ${kind})
  endforeach()
  if(NOT lacks_half OR NOT lacks_chart)
    add_network("${workload}" f16)
  endif()
  if(NOT lacks_half)
    add_network("${workload}" bf16)
  endif()
  if(NOT lacks_f32)
    add_network("${workload}" f32)
  endif()
endforeach()

add_library(gpu_training OBJECT training.cu)
target_include_directories(gpu_training PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(gpu_training PRIVATE nnlayers::nnlayers)

add_dependencies(benchmarks gpu_kernels gpu_evaluators gpu_features gpu_networks gpu_operations gpu_streaming gpu_training)

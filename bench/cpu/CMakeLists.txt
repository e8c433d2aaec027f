add_executable(cpu_scaling EXCLUDE_FROM_ALL scaling.cpp)
target_link_libraries(cpu_scaling PRIVATE nnlayers::nnlayers)
add_executable(cpu_incremental EXCLUDE_FROM_ALL incremental.cpp)
target_link_libraries(cpu_incremental PRIVATE nnlayers::nnlayers)

add_custom_target(cpu_benchmarks DEPENDS cpu_scaling cpu_incremental)
if(TARGET mlp)
  add_dependencies(cpu_benchmarks mlp)
endif()
if(TARGET benchmarks)
  add_dependencies(benchmarks cpu_benchmarks)
endif()

# A library that compare.py loads.
function(native_peer name source)
  add_library(cpu_peer_${name} MODULE EXCLUDE_FROM_ALL ${source})
  set_target_properties(cpu_peer_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name} CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(cpu_peer_${name} PRIVATE ${ARGN})
  add_dependencies(cpu_benchmarks cpu_peer_${name})
endfunction()

native_peer(nnlayers ours.cpp nnlayers::nnlayers)
native_peer(features ../features.cpp nnlayers::nnlayers)

# Eigen at its best.
find_package(OpenMP QUIET COMPONENTS CXX)
add_library(native_eigen INTERFACE)
target_link_libraries(native_eigen INTERFACE nnlayers_Eigen3 $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
target_compile_options(native_eigen INTERFACE -O3 -march=native -ffp-contract=fast)
target_compile_definitions(native_eigen INTERFACE NDEBUG EIGEN_STACK_ALLOCATION_LIMIT=1048576)
native_peer(eigen eigen.cpp native_eigen)

find_library(OPENBLAS_LIBRARY openblas)
if(OPENBLAS_LIBRARY)
  native_peer(eigen_openblas eigen.cpp native_eigen ${OPENBLAS_LIBRARY})
  target_compile_definitions(cpu_peer_eigen_openblas PRIVATE EIGEN_USE_BLAS)
endif()

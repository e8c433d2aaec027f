set(compilers -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
if(NNLAYERS_CUDA)
  list(APPEND compilers -DCMAKE_CUDA_COMPILER=${CMAKE_CUDA_COMPILER} -DCUDAToolkit_ROOT=${CUDAToolkit_LIBRARY_ROOT})
endif()
# A library built with a sanitizer links only to programs that are.
set(same_flags "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}")

add_script_test("find_package serves a C++ project" installed ${PROJECT_BINARY_DIR} OFF ${compilers} ${same_flags})
# The vector kernels compile in half the time at -O1.
add_script_test("FetchContent serves a C++ project" fetched on_cpu -DNNLAYERS_CUDA=OFF ${compilers}
                -DNNLAYERS_KERNEL_OPTIONS=-O1
                -DCMAKE_CXX_FLAGS=-ffast-math)  # as games and audio plug-ins often have it
# Two installs at once would both write the build's manifest.
set_tests_properties("find_package serves a C++ project" PROPERTIES RESOURCE_LOCK install)
set_tests_properties("FetchContent serves a C++ project" PROPERTIES COST 100)

if(NNLAYERS_CUDA)
  add_script_test("find_package serves a CUDA project" installed ${PROJECT_BINARY_DIR} ON ${compilers} ${same_flags})
  set_tests_properties("find_package serves a CUDA project" PROPERTIES RESOURCE_LOCK install)
  add_script_test("FetchContent compiles a user's CUDA file" fetched CMakeFiles/on_gpu.dir/on_gpu.cu.o
                  -DWITH_CU_FILE=ON ${compilers})
  # CTest starts the costliest first, so that no core waits for them at the end.
  set_tests_properties("find_package serves a CUDA project" "FetchContent compiles a user's CUDA file"
                       PROPERTIES COST 50)
  add_script_test("the local cards choose the architectures" architectures ${compilers})

  # These compile the CUDA library again, which takes minutes.
  add_script_test("FetchContent serves a CUDA project" fetched on_gpu -DWITH_CU_FILE=ON ${compilers})
  add_script_test("FetchContent with CUDA serves a C++ project" fetched on_cpu ${compilers})
  set_tests_properties("FetchContent serves a CUDA project" "FetchContent with CUDA serves a C++ project"
                       PROPERTIES LABELS full)
endif()

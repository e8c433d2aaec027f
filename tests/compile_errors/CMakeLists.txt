foreach(mistake IN ITEMS wrong_joint wrong_batch wrong_operand wrong_residual)
  set(arguments -std=c++20 -I${PROJECT_SOURCE_DIR}/include -c ${CMAKE_CURRENT_SOURCE_DIR}/${mistake}.cpp)
  add_script_test("${mistake} is one compile error" one-error ${CMAKE_CXX_COMPILER} ${arguments})
  if(NNLAYERS_CUDA)
    add_script_test("${mistake} is one nvcc error" one-error ${CMAKE_CUDA_COMPILER} -x cu -DNNLAYERS_CUDA ${arguments})
  endif()
endforeach()

add_test(NAME "integer elements are a compile error"
         COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -I${PROJECT_SOURCE_DIR}/include
                 ${CMAKE_CURRENT_SOURCE_DIR}/integer_operand.cpp)
set_tests_properties("integer elements are a compile error" PROPERTIES PASS_REGULAR_EXPRESSION "not integers")

set(arguments -std=c++20 -I${PROJECT_SOURCE_DIR}/include -c ${CMAKE_CURRENT_SOURCE_DIR}/softmax_twice.cpp)
add_script_test("a second softmax is one compile error" one-error --saying "softmax twice" ${CMAKE_CXX_COMPILER} ${arguments})

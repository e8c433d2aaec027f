# These replace functions of the C library, as sanitizers do.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  foreach(program IN ITEMS counts threads)
    add_executable(cpu_${program} ${program}.cpp)
    target_include_directories(cpu_${program} PRIVATE ..)
    target_link_libraries(cpu_${program} PRIVATE nnlayers::nnlayers nnlayers_doctest ${CMAKE_DL_LIBS})
  endforeach()
  add_test(NAME "cpu: warm calls and evaluators use no heap" COMMAND cpu_counts)
  add_test(NAME "cpu: threads survive a fork and a refusal" COMMAND cpu_threads)
endif()

if(TARGET nnlayers_cpu_avx512 AND NOT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  add_script_test("cpu: no shared symbol holds AVX code" shared-symbols
                  "$<TARGET_OBJECTS:nnlayers_cpu_avx2>;$<TARGET_OBJECTS:nnlayers_cpu_avx512>")
endif()

foreach(variant IN ITEMS arm clang)
  add_script_test("cpu: the ${variant} build passes" variant ${variant})
  set_tests_properties("cpu: the ${variant} build passes" PROPERTIES LABELS full)
endforeach()

target_sources(
  nnlayers
  PRIVATE column_sums.cu
          context.cpp
          convey.cpp
          device.cpp
          matmul.cu
          memory.cpp
          product_backward.cu
          product_choice.cpp
          product_forward.cu
          product_weight_gradient.cu
          rows.cu
          staging.cpp)

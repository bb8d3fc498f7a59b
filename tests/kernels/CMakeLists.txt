add_subdirectory(cuda)
add_subdirectory(cuda/probes)

reprise_add_test(kernels LABELS kernels threads SOURCES
  cgroup_test.cpp gemm_test.cpp
  math_test.cpp
  parallel_test.cpp
  row_kernels_test.cpp
  settings_test.cpp)

add_subdirectory(op_table)

reprise_add_test(core EVERY_DEVICE LIBRARIES reprise::core Eigen3::Eigen dlpack::dlpack SOURCES
  autograd_test.cpp
  branches_test.cpp
  compile_hazards_test.cpp
  compile_host_state_test.cpp
  compile_static_test.cpp
  compile_test.cpp
  custom_op_test.cpp
  float64_files_test.cpp
  fusion_test.cpp
  gradient_convention_test.cpp
  limits_test.cpp
  lost_gradients_test.cpp
  memory_test.cpp
  nan_check_test.cpp
  op_errors_test.cpp
  output_files_test.cpp
  profiler_test.cpp
  random_test.cpp
  safetensors_format_test.cpp
  safetensors_test.cpp
  sparse_matrix_test.cpp
  tensor_files_test.cpp
  tensor_test.cpp
  view_test.cpp
  walk_test.cpp
  wrap_test.cpp)
set_source_files_properties(branches_test.cpp PROPERTIES
                            INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/core/src)

reprise_add_layer(core DEPENDS reprise::kernels SOURCES
  src/allocator.cpp
  src/autograd.cpp
  src/break_even.cpp
  src/check_fields.cpp
  src/context.cpp
  src/creation.cpp
  src/extension.cpp
  src/gradients.cpp
  src/launch.cpp
  src/located.cpp
  src/nan_check.cpp
  src/parameter.cpp
  src/print.cpp
  src/pruning.cpp
  src/random.cpp
  src/sparse_matrix.cpp
  src/tensor.cpp
  src/walk.cpp
  src/wrap.cpp
  src/compile/arena_layout.cpp
  src/compile/branches.cpp
  src/compile/catch_up.cpp
  src/compile/fusion.cpp
  src/compile/live_numbers.cpp
  src/compile/live_values.cpp
  src/compile/plan.cpp
  src/compile/recorder.cpp
  src/compile/replayer.cpp
  src/compile/results.cpp
  src/compile/shortcut.cpp
  src/compile/trace.cpp
  src/files/binary_file.cpp
  src/files/float64_spread.cpp
  src/files/numpy_file.cpp
  src/files/pickle.cpp
  src/files/output_files.cpp
  src/files/safetensors.cpp
  src/files/shards.cpp
  src/files/stored_type.cpp
  src/files/tensor_files.cpp
  src/files/torch_reader.cpp
  src/files/torch_writer.cpp
  src/files/zip_reader.cpp
  src/files/zip_writer.cpp
  src/group/averaging.cpp
  src/group/broadcast_model.cpp
  src/group/connection.cpp
  src/group/exchange.cpp
  src/group/group.cpp
  src/group/roll_call.cpp
  src/ops/arithmetic.cpp
  src/ops/checks.cpp
  src/ops/compound.cpp
  src/ops/conv.cpp
  src/ops/convolve.cpp
  src/ops/copy.cpp
  src/ops/indexing.cpp
  src/ops/layout.cpp
  src/ops/map.cpp
  src/ops/matmul.cpp
  src/ops/reduce.cpp
  src/ops/softmax.cpp
  src/ops/sort.cpp
  src/ops/sparse.cpp
  src/ops/unary.cpp
  src/ops/view.cpp
  src/profile/ceilings.cpp
  src/profile/collector.cpp
  src/profile/diagnosis.cpp
  src/profile/files.cpp
  src/profile/json.cpp
  src/profile/loader_watch.cpp
  src/profile/machine.cpp
  src/profile/modules.cpp
  src/profile/problems.cpp
  src/profile/profiler.cpp
  src/profile/table.cpp
  src/profile/test_bed.cpp
  src/profile/time_budget.cpp
  src/profile/timing.cpp)
target_link_libraries(reprise_core PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)

set_source_files_properties(src/profile/machine.cpp PROPERTIES COMPILE_DEFINITIONS
  "REPRISE_LIBRARY_VERSION=\"${PROJECT_VERSION}\";REPRISE_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
# It runs once, and optimising its header-only library would slow the first build.
set_source_files_properties(src/profile/json.cpp PROPERTIES COMPILE_OPTIONS -O0)

# The HTML report is one page, which the library holds as a string.
foreach(part html css js)
  file(READ src/profile/report/report.${part} report_${part})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/profile/report/report.${part})
endforeach()
string(CONFIGURE "${report_html}" report_page @ONLY)
configure_file(src/profile/report/page.h.in generated/profile/page.h @ONLY)
set_source_files_properties(src/profile/files.cpp PROPERTIES INCLUDE_DIRECTORIES
                            ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_subdirectory(distributed)

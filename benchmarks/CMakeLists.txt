add_library(reprise_bench_common STATIC common/harness.cpp common/power_law_graph.cpp)
target_include_directories(reprise_bench_common PUBLIC .)
target_link_libraries(reprise_bench_common PUBLIC reprise_example_common benchmark::benchmark)

add_executable(bench_kernels kernels/conv.cpp kernels/eigen_baseline.cpp kernels/gemm.cpp kernels/main.cpp
                             kernels/hubs.cpp kernels/sparse.cpp kernels/streaming.cpp)
target_link_libraries(bench_kernels PRIVATE reprise_bench_common Eigen3::Eigen)

add_executable(bench_steps steps/gcn.cpp steps/loader.cpp steps/lstm.cpp steps/main.cpp
                           steps/mlp.cpp steps/text.cpp steps/trajectory.cpp
                           steps/trajectory_loader.cpp)
target_link_libraries(bench_steps PRIVATE reprise_bench_common gcn_example runoff_example
                                          text_example trajectory_example)

target_sources(bench_steps PRIVATE steps/sparse_cnn.cpp)
target_link_libraries(bench_steps PRIVATE sparse_cnn_example)

foreach(target reprise_bench_common bench_kernels bench_steps)
  reprise_set_flags(${target})
endforeach()

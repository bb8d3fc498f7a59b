add_library(reprise_test_reference STATIC reference.cpp) # The property tests use it too.
target_link_libraries(reprise_test_reference PUBLIC reprise_test_support)
target_compile_options(reprise_test_reference PRIVATE -O2)
reprise_set_flags(reprise_test_reference)

reprise_add_test(op_table EVERY_DEVICE LABELS kernels LIBRARIES reprise::graph reprise_test_reference
                 SOURCES *.cpp EXCEPT "conv_cases|gradient_check|reference|sample|transformer_cases")
# These hold the loops over elements.
reprise_add_unit(op_table_test_objects conv_cases.cpp gradient_check.cpp sample.cpp
                 transformer_cases.cpp OPTIONS -O2)

if(NOT REPRISE_WITH_CUDA)
  return()
endif()

set(dense "*/matmul_*:*/linear_*")
set(sparse "*/sparse_*")
reprise_rerun_on_gpus(op_table deterministic "*.Matches*:*.Replays*" REPRISE_TEST_DETERMINISTIC=1)
set(exact REPRISE_EXACT_ALLOCATIONS=1)
reprise_rerun_on_gpus(op_table exact "*" ${exact})
reprise_rerun_on_gpus(op_table vendor_kernels "${dense}:${sparse}"
                      REPRISE_CUDA_KERNELS=cublaslt,cusparse_spmm,cusparse_sddmm ${exact})
reprise_rerun_on_gpus(op_table own_kernels "${dense}:${sparse}"
                      REPRISE_CUDA_KERNELS=gemm_fp32,csr_spmm,edge_sddmm ${exact})
reprise_rerun_on_gpus(op_table own_tf32 "*_tf32" REPRISE_CUDA_KERNELS=gemm_tf32 ${exact})
reprise_rerun_on_gpus(op_table own_bf16 "*_bf16" REPRISE_CUDA_KERNELS=gemm_bf16 ${exact})
reprise_run_test(op_table.no_vendor_libraries.emulated op_table_test_emulated
                 DEVICE cuda LABELS emulated FILTER "${dense}:${sparse}-*.Ignores*:*.Repeats*"
                 ENVIRONMENT REPRISE_EMULATED_MISSING=cublasLt,cusparse)

reprise_add_test(nn EVERY_DEVICE LIBRARIES reprise_test_pytorch reprise::reprise
                 SOURCES compiled_training_test.cpp epilogues_test.cpp packed_weights_test.cpp
                         layers/*.cpp ops/*.cpp
                 EXCEPT "conv_test|lstm_test|numerics_test")
reprise_add_unit(nn_test_objects optim/*.cpp state/*.cpp)
reprise_add_test(lstm EVERY_DEVICE LABELS kernels LIBRARIES reprise_test_pytorch
                 SOURCES layers/lstm_test.cpp)
reprise_add_test(conv EVERY_DEVICE LABELS kernels LIBRARIES reprise_test_pytorch
                 SOURCES layers/conv_test.cpp ops/numerics_test.cpp prune/prune_test.cpp)
reprise_add_test(functions EVERY_DEVICE LABELS kernels LIBRARIES reprise_test_pytorch reprise::reprise
                 SOURCES functions/*.cpp)
target_include_directories(functions_test_objects PRIVATE ${PROJECT_SOURCE_DIR}/examples)
reprise_add_test(bf16 EVERY_DEVICE LABELS kernels LIBRARIES reprise::reprise
                 SOURCES bfloat16_test.cpp precision_test.cpp)
reprise_add_test(gpu_plans CUDA_ONLY LIBRARIES reprise::nn SOURCES gpu_plans/*.cpp)
reprise_add_test(replay_cost EVERY_DEVICE LIBRARIES reprise::nn SOURCES replay_cost_test.cpp)
reprise_add_test(threads EVERY_DEVICE LABELS threads LIBRARIES reprise::nn SOURCES threads_test.cpp)

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME compile_errors
         COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/compile_errors_test.py
                 ${CMAKE_CXX_COMPILER} -I${PROJECT_SOURCE_DIR}/kernels/include
                 -I${PROJECT_SOURCE_DIR}/core/include -I${PROJECT_SOURCE_DIR}/nn/include)
set_tests_properties(compile_errors PROPERTIES LABELS dev)

if(REPRISE_WITH_CUDA)
  reprise_rerun_on_gpus(conv own_kernels "*" REPRISE_CUDA_KERNELS=conv_tiled,conv_direct)
  reprise_rerun_on_gpus(bf16 own_kernels "InBf16.*"
                        REPRISE_CUDA_KERNELS=gemm_bf16,lstm_stepwise)
  foreach(candidate lstm_persistent lstm_stepwise)
    reprise_rerun_on_gpus(functions ${candidate} "*Gru*" REPRISE_CUDA_KERNELS=${candidate})
  endforeach()
  foreach(candidate cudnn_lstm lstm_persistent lstm_stepwise)
    reprise_rerun_on_gpus(lstm ${candidate} "*" REPRISE_CUDA_KERNELS=${candidate})
  endforeach()
  reprise_run_test(lstm.no_vendor_libraries.emulated lstm_test_emulated DEVICE cuda LABELS emulated
                   FILTER "Lstm.*" ENVIRONMENT REPRISE_EMULATED_MISSING=cublasLt,cudnn)
endif()

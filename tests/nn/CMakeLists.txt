reprise_add_test(nn EVERY_DEVICE LIBRARIES reprise_test_pytorch SOURCES
  ops/bad_index_test.cpp
  layers/channel_norm_test.cpp
  compiled_training_test.cpp
  state/fields_test.cpp
  layers/layers_test.cpp
  ops/losses_test.cpp
  layers/modes_test.cpp
  optim/optimizer_test.cpp
  state/parameters_test.cpp
  ops/pooling_test.cpp
  state/state_test.cpp
  layers/transformer_test.cpp)
reprise_add_test(lstm EVERY_DEVICE LABELS kernels LIBRARIES reprise_test_pytorch
                 SOURCES layers/lstm_test.cpp)
reprise_add_test(conv EVERY_DEVICE LABELS kernels LIBRARIES reprise_test_pytorch
                 SOURCES layers/conv_test.cpp ops/numerics_test.cpp prune/prune_test.cpp)
reprise_add_test(checkpoint EVERY_DEVICE LIBRARIES reprise::nn reprise::data
                 SOURCES state/checkpoint_test.cpp state/metric_log_test.cpp)
reprise_add_test(replay_cost EVERY_DEVICE LIBRARIES reprise::nn SOURCES replay_cost_test.cpp)
reprise_add_test(threads EVERY_DEVICE LABELS threads LIBRARIES reprise::nn SOURCES threads_test.cpp)

if(REPRISE_WITH_CUDA)
  reprise_rerun_on_gpus(conv own_kernels "*" REPRISE_CUDA_KERNELS=conv_tiled,conv_direct)
  foreach(candidate cudnn_lstm lstm_persistent lstm_stepwise)
    reprise_rerun_on_gpus(lstm ${candidate} "*" REPRISE_CUDA_KERNELS=${candidate})
  endforeach()
  reprise_run_test(lstm.no_vendor_libraries.emulated lstm_test_emulated DEVICE cuda LABELS emulated
                   FILTER "Lstm.*" ENVIRONMENT REPRISE_EMULATED_MISSING=cublasLt,cudnn)
endif()

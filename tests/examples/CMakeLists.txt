reprise_add_test(examples EVERY_DEVICE
  SOURCES *.cpp EXCEPT "runoff_parts"
  LIBRARIES gcn_example runoff_example text_example gin_example trajectory_example
            sparse_cnn_example gpt_example
            reprise_test_pytorch JPEG::JPEG ZLIB::ZLIB nlohmann_json::nlohmann_json)
reprise_add_unit(examples_test_objects runoff_parts_test.cpp) # Its Model is not that of trajectory.

if(NOT CMAKE_CROSSCOMPILING)
  # The variable is read once, so each value needs a process.
  add_test(NAME precision_variable COMMAND gcn --device cpu --epochs 1)
  add_test(NAME precision_variable.unknown COMMAND gcn --device cpu --epochs 1)
  set_tests_properties(precision_variable PROPERTIES LABELS cpu ENVIRONMENT REPRISE_PRECISION=bf16
                       PASS_REGULAR_EXPRESSION ", bf16, |has no bf16")
  set_tests_properties(precision_variable.unknown PROPERTIES LABELS cpu
                       ENVIRONMENT REPRISE_PRECISION=half
                       PASS_REGULAR_EXPRESSION "REPRISE_PRECISION is \"half\": use fp32")

  find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
  add_test(NAME tensorboard
           COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/tensorboard_test.py $<TARGET_FILE:gcn>)
  set_tests_properties(tensorboard PROPERTIES LABELS dev SKIP_RETURN_CODE 77
                                              ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tools)
  add_test(NAME predicting COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/predicting_test.py)
  set_tests_properties(predicting PROPERTIES LABELS dev ENVIRONMENT
    "PYTHONPATH=${PROJECT_SOURCE_DIR}/benchmarks;PROGRAMS=$<TARGET_FILE_DIR:gcn>/;CUDA_VISIBLE_DEVICES=")
endif()

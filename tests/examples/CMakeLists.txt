reprise_add_test(examples EVERY_DEVICE
  SOURCES example_run.cpp gcn_test.cpp runoff_parts_test.cpp runoff_test.cpp text_test.cpp
          gin_test.cpp trajectory_test.cpp
  LIBRARIES gcn_example runoff_example text_example gin_example trajectory_example
            reprise_test_pytorch nlohmann_json::nlohmann_json)
reprise_add_test(sparse_cnn EVERY_DEVICE SOURCES example_run.cpp sparse_cnn_test.cpp
                 LIBRARIES sparse_cnn_example nlohmann_json::nlohmann_json)

# The README shows this program whole, and says that it learns.
add_test(NAME quickstart COMMAND quickstart)
set_tests_properties(quickstart PROPERTIES LABELS cpu PASS_REGULAR_EXPRESSION "accuracy (1|0\\.9[5-9])")
add_test(NAME quickstart.readme
         COMMAND ${CMAKE_COMMAND} -DPAGE=${PROJECT_SOURCE_DIR}/README.md
                 -DPROGRAM=${PROJECT_SOURCE_DIR}/examples/quickstart/main.cpp
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/page_shows_program.cmake)

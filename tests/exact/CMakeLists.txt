# The allocator reads its mode once, so these tests need a process of their own.
reprise_add_test(exact EVERY_DEVICE ENVIRONMENT REPRISE_EXACT_ALLOCATIONS=1
  SOURCES allocations_test.cpp examples_test.cpp ../examples/example_run.cpp
  LIBRARIES gcn_example gin_example runoff_example sparse_cnn_example text_example
            trajectory_example nlohmann_json::nlohmann_json)

add_test(NAME exact.refuses_other_values COMMAND gcn --device cpu)
set_tests_properties(exact.refuses_other_values PROPERTIES LABELS cpu
  ENVIRONMENT REPRISE_EXACT_ALLOCATIONS=yes
  PASS_REGULAR_EXPRESSION "REPRISE_EXACT_ALLOCATIONS is \"yes\": set it to 1")

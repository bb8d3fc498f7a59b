if(CMAKE_CROSSCOMPILING) # RapidCheck is not looked for there.
  return()
endif()

reprise_add_test(properties EVERY_DEVICE
                 LIBRARIES reprise::nn reprise_test_reference rapidcheck::rapidcheck
                 SOURCES axis_rules.cpp choices.cpp effect_rules.cpp elementwise_rules.cpp
                         host_state.cpp layout_rules.cpp program.cpp properties_test.cpp)

if(CMAKE_CROSSCOMPILING) # RapidCheck is not looked for there.
  return()
endif()

reprise_add_test(properties EVERY_DEVICE
                 LIBRARIES reprise::nn reprise_test_reference rapidcheck::rapidcheck
                 SOURCES *.cpp)

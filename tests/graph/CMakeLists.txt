reprise_add_test(graph EVERY_DEVICE LIBRARIES reprise::graph reprise::data reprise_test_pytorch
                 SOURCES *.cpp)

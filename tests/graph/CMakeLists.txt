reprise_add_test(graph EVERY_DEVICE LIBRARIES reprise::graph reprise::data reprise_test_pytorch
                 SOURCES batch_test.cpp gcn_conv_test.cpp graph_test.cpp layers_test.cpp
                         message_passing_test.cpp receptive_field_test.cpp)

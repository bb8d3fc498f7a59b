reprise_add_layer(graph DEPENDS reprise::nn)
reprise_add_unit(reprise_graph src/*.cpp)
reprise_add_unit(reprise_graph src/sampling/neighbor*.cpp)
reprise_add_unit(reprise_graph src/sampling/*.cpp EXCEPT neighbor NOT_FOR_GCN)

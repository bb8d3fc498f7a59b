reprise_add_layer(graph DEPENDS reprise::nn)
reprise_add_unit(reprise_graph src/*.cpp)

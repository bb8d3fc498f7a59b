reprise_add_layer(nn DEPENDS reprise::core)
target_link_libraries(reprise_nn PRIVATE Eigen3::Eigen ZLIB::ZLIB)
reprise_add_unit(reprise_nn src/layers/init.cpp src/layers/layers.cpp src/ops/losses*.cpp
                 src/optim/*.cpp)
reprise_add_unit(reprise_nn src/training/*.cpp NOT_FOR_GCN OPTIONS ${REPRISE_PLUMBING})
reprise_add_unit(reprise_nn src/ops/*.cpp src/layers/*.cpp EXCEPT "init|layers|losses|orthogonal"
                 NOT_FOR_GCN)
reprise_add_unit(reprise_nn src/layers/orthogonal.cpp NOT_FOR_GCN) # It alone includes Eigen.
reprise_add_unit(reprise_nn src/prune/*.cpp src/state/*.cpp
                 OPTIONS ${REPRISE_PLUMBING} ${REPRISE_PARSER})

reprise_add_layer(nn DEPENDS reprise::core)
target_link_libraries(reprise_nn PRIVATE Eigen3::Eigen ZLIB::ZLIB)
reprise_add_unit(reprise_nn src/ops/*.cpp src/layers/*.cpp src/optim/*.cpp EXCEPT orthogonal)
reprise_add_unit(reprise_nn src/layers/orthogonal.cpp) # Eigen's QR, which few programs link.
reprise_add_unit(reprise_nn src/prune/*.cpp OPTIONS ${REPRISE_PARSER})
reprise_add_unit(reprise_nn src/state/*.cpp OPTIONS ${REPRISE_PLUMBING} ${REPRISE_PARSER})

reprise_add_layer(data DEPENDS reprise::core)
target_link_libraries(reprise_data PRIVATE
  nlohmann_json::nlohmann_json utf8proc::utf8proc ZLIB::ZLIB)
if(REPRISE_WITH_IMAGE_LIBRARIES)
  target_compile_definitions(reprise_data PRIVATE REPRISE_WITH_IMAGE_LIBRARIES)
  target_link_libraries(reprise_data PRIVATE JPEG::JPEG PNG::PNG)
else()
  set(left_out EXCEPT "jpeg|png")
endif()

set(reader OPTIONS ${REPRISE_PLUMBING} ${REPRISE_PARSER})
reprise_add_unit(reprise_data src/tables/*.cpp OPTIONS ${REPRISE_PARSER})
reprise_add_unit(reprise_data src/datasets/graphs/*.cpp ${reader})
reprise_add_unit(reprise_data src/loader/*.cpp)
reprise_add_unit(reprise_data src/images/*.cpp src/text/*.cpp ${left_out} NOT_FOR_GCN
                 OPTIONS ${REPRISE_PARSER})
reprise_add_unit(reprise_data src/datasets/images/*.cpp NOT_FOR_GCN ${reader})
reprise_add_unit(reprise_data src/datasets/sites/*.cpp src/datasets/texts/*.cpp NOT_FOR_GCN ${reader})
reprise_add_unit(reprise_data src/datasets/tabular/*.cpp NOT_FOR_GCN OPTIONS ${REPRISE_PARSER})

reprise_add_layer(data DEPENDS reprise::core)
target_link_libraries(reprise_data PRIVATE
  nlohmann_json::nlohmann_json utf8proc::utf8proc ZLIB::ZLIB)
if(REPRISE_WITH_IMAGE_LIBRARIES)
  target_compile_definitions(reprise_data PRIVATE REPRISE_WITH_IMAGE_LIBRARIES)
  target_link_libraries(reprise_data PRIVATE JPEG::JPEG PNG::PNG)
else()
  set(left_out EXCEPT "jpeg|png")
endif()

reprise_add_unit(reprise_data src/loader/*.cpp)
reprise_add_unit(reprise_data src/tables/*.cpp OPTIONS ${REPRISE_PARSER})
reprise_add_unit(reprise_data src/images/*.cpp ${left_out} OPTIONS ${REPRISE_PARSER})
reprise_add_unit(reprise_data src/text/*.cpp OPTIONS ${REPRISE_PARSER})
foreach(folder graphs images sites texts)
  reprise_add_unit(reprise_data src/datasets/${folder}/*.cpp
                   OPTIONS ${REPRISE_PLUMBING} ${REPRISE_PARSER})
endforeach()

reprise_add_layer(data
  SOURCES
    src/csv/layout.cpp
    src/csv/numbers.cpp
    src/csv/reader.cpp
    src/csv/row.cpp
    src/graph/builders.cpp
    src/graph/graph_csv.cpp
    src/graph/linqs.cpp
    src/graph/planetoid.cpp
    src/graph/recognise.cpp
    src/graph/tables.cpp
    src/graph/tu.cpp
    src/images/cifar.cpp
    src/images/class_folders.cpp
    src/images/decode.cpp
    src/images/femnist.cpp
    src/images/idx.cpp
    src/images/image_dataset.cpp
    src/images/image_set.cpp
    src/images/recognise.cpp
    src/images/resample.cpp
    src/io/input_file.cpp
    src/io/listing.cpp
    src/io/strings.cpp
    src/io/text_buffer.cpp
    src/loader/batch_maker.cpp
    src/loader/cached.cpp
    src/loader/collate.cpp
    src/loader/engine.cpp
    src/loader/prefetcher.cpp
    src/loader/sampler.cpp
    src/loader/staffing.cpp
    src/pickle/numpy.cpp
    src/sites/attributes.cpp
    src/sites/camels.cpp
    src/sites/date.cpp
    src/sites/series.cpp
    src/sites/site_csv.cpp
    src/text/labeled_text.cpp
    src/text/table.cpp
    src/text/tokenizer.cpp
    src/text/words.cpp
  DEPENDS reprise::core)
target_link_libraries(reprise_data PRIVATE
  nlohmann_json::nlohmann_json utf8proc::utf8proc ZLIB::ZLIB)
if(REPRISE_WITH_IMAGE_LIBRARIES)
  target_sources(reprise_data PRIVATE src/images/jpeg.cpp src/images/png.cpp)
  target_compile_definitions(reprise_data PRIVATE REPRISE_WITH_IMAGE_LIBRARIES)
  target_link_libraries(reprise_data PRIVATE JPEG::JPEG PNG::PNG)
endif()

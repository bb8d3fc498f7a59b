reprise_add_test(data
  SOURCES
    csv_layout_test.cpp
    csv_reader_test.cpp
    fork_test.cpp
    graph_csv_test.cpp
    image_dataset_test.cpp
    image_decoding_test.cpp
    image_files_test.cpp
    labeled_text_test.cpp
    linqs_test.cpp
    planetoid_test.cpp
    recognise_test.cpp
    site_dataset_test.cpp
    tokenizer_test.cpp
    tu_test.cpp
  LIBRARIES reprise::data JPEG::JPEG ZLIB::ZLIB)

reprise_add_test(loader EVERY_DEVICE LABELS threads
  SOURCES
    loader_batches_test.cpp
    loader_test.cpp
    loader_workers_test.cpp
  LIBRARIES reprise::data reprise::nn)
target_include_directories(loader_test_objects PRIVATE ${PROJECT_SOURCE_DIR}/data/src)

reprise_add_test(limits SOURCES limits_test.cpp
                 LIBRARIES reprise::data runoff_example trajectory_example JPEG::JPEG ZLIB::ZLIB)

reprise_add_test(data SOURCES datasets/*.cpp images/*.cpp tables/*.cpp text/*.cpp loader/fork_test.cpp
                 LIBRARIES reprise::data JPEG::JPEG ZLIB::ZLIB)

reprise_add_test(loader EVERY_DEVICE LABELS threads SOURCES loader/loader_*.cpp
                 LIBRARIES reprise::data reprise::nn)
target_include_directories(loader_test_objects PRIVATE ${PROJECT_SOURCE_DIR}/data/src)

reprise_add_test(limits SOURCES limits_test.cpp
                 LIBRARIES reprise::data runoff_example trajectory_example JPEG::JPEG ZLIB::ZLIB)

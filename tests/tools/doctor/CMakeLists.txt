reprise_add_test(doctor EVERY_DEVICE SOURCES doctor_test.cpp
                 LIBRARIES reprise_doctor nlohmann_json::nlohmann_json)

find_package(simdjson CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

add_executable(reviews main.cpp review_file.cpp synthetic.cpp trial.cpp)
target_link_libraries(reviews PRIVATE runnel::broker runnel::pubsub simdjson::simdjson ZLIB::ZLIB)

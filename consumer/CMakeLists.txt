runnel_library(consumer)
target_link_libraries(runnel_consumer PUBLIC runnel::stream)

runnel_library(queue)
target_link_libraries(runnel_queue PUBLIC runnel::async)

add_library(runnel_bench STATIC child.cpp throughput.cpp)
runnel_internal(runnel_bench)
target_link_libraries(runnel_bench PUBLIC runnel::stream PRIVATE runnel::broker runnel::consumer runnel::producer)

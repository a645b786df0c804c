add_library(runnel_bench STATIC child.cpp host.cpp roles.cpp workload.cpp)
runnel_internal(runnel_bench)
target_link_libraries(runnel_bench PUBLIC runnel::stream PRIVATE runnel::broker runnel::consumer runnel::producer)

add_executable(runnel-growth growth/http_loads.cpp growth/main.cpp growth/queue_loads.cpp growth/rewriting_loads.cpp growth/server.cpp growth/store_loads.cpp)
runnel_internal(runnel-growth)
target_link_libraries(runnel-growth PRIVATE runnel::consumer runnel::producer runnel::queue)

add_executable(runnel-cold-load cold/load.cpp)
runnel_internal(runnel-cold-load)
target_link_libraries(runnel-cold-load PRIVATE runnel::consumer runnel::producer)

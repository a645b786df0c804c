runnel_library(gateway datagram_store.cpp udp_gateway.cpp)
target_link_libraries(runnel_gateway PUBLIC runnel::consumer runnel::producer)

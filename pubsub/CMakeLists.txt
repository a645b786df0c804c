runnel_library(pubsub dispatcher.cpp remote_delivery.cpp remote_link.cpp wait_graph.cpp)
target_link_libraries(runnel_pubsub PUBLIC runnel::consumer runnel::producer)

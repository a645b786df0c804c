runnel_library(pubsub)
target_link_libraries(runnel_pubsub PUBLIC runnel::consumer runnel::producer)

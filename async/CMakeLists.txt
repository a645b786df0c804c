runnel_library(async)
target_link_libraries(runnel_async PUBLIC runnel::consumer runnel::producer)

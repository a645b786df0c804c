runnel_library(json_forms)
# <regex> is large.
set_source_files_properties(times.cpp PROPERTIES COMPILE_OPTIONS -O1)
target_link_libraries(runnel_json_forms PUBLIC runnel::consumer runnel::queue PRIVATE Boost::json)

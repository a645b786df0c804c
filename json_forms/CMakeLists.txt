runnel_library(json_forms)
# <regex> is large, and with the sanitizers GCC 12 warns of its insides.
set_source_files_properties(times.cpp PROPERTIES COMPILE_OPTIONS "-O1;-Wno-unknown-warning-option;-Wno-maybe-uninitialized")
target_link_libraries(runnel_json_forms PUBLIC runnel::consumer PRIVATE Boost::json)

runnel_library(json_forms)
target_link_libraries(runnel_json_forms PUBLIC runnel::consumer PRIVATE Boost::json OpenSSL::Crypto)

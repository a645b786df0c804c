runnel_library(kafka)
runnel_replaceable(coordinator.cpp topic_writer.cpp)
target_link_libraries(runnel_kafka PUBLIC runnel::consumer runnel::producer
  PRIVATE PkgConfig::runnel_codecs PkgConfig::runnel_kafka_codecs OpenSSL::Crypto)

include(CMakePackageConfigHelpers)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/runnel)
write_basic_package_version_file(runnel-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT runnel NAMESPACE runnel:: FILE runnel-targets.cmake DESTINATION ${package_directory})
install(FILES cmake/runnel-config.cmake ${PROJECT_BINARY_DIR}/runnel-config-version.cmake
        DESTINATION ${package_directory})

include(CMakePackageConfigHelpers)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/runnel)
write_basic_package_version_file(runnel-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT runnel NAMESPACE runnel:: FILE runnel-targets.cmake DESTINATION ${package_directory})
install(FILES cmake/runnel-config.cmake ${PROJECT_BINARY_DIR}/runnel-config-version.cmake
        DESTINATION ${package_directory})

file(RELATIVE_PATH pkgconfig_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(packaging/runnel.pc.in runnel.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/runnel.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL AND RUNNEL_BUILD_TOOLS)
  include(cmake/debian.cmake)
endif()

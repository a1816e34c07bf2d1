# Installs the registrations for binfmt_misc, which must name the interpreter by its absolute path.
# CPack installs to a staging folder, and the tarball's files are for unpacking in /usr/local.
set(prefix "${CMAKE_INSTALL_PREFIX}")
if(prefix MATCHES "/_CPack_Packages/[^/]+/DEB/")
  set(prefix /usr)
elseif(prefix MATCHES "/_CPack_Packages/")
  set(prefix /usr/local)
endif()
cmake_path(ABSOLUTE_PATH prefix)
cmake_path(ABSOLUTE_PATH bin BASE_DIRECTORY "${prefix}")
cmake_path(ABSOLUTE_PATH data BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
set(INTERPRETER "${bin}/faultline-binfmt-P")
foreach(name faultline-aarch64.conf faultline-arm.conf)
  configure_file("${CMAKE_CURRENT_LIST_DIR}/binfmt.d/${name}"
    "$ENV{DESTDIR}${data}/faultline/binfmt.d/${name}" @ONLY NO_SOURCE_PERMISSIONS)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${data}/faultline/binfmt.d/${name}")
endforeach()

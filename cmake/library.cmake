# libbitwright, the `bitwright` executable, and what `cmake --install` lays down.
include(CMakePackageConfigHelpers)

# The headers that `header` includes, directly or not, and itself; as paths under src/.
function(bitwright_reached_headers header result)
  set(reached ${${result}} ${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${header}")
  file(STRINGS "${PROJECT_SOURCE_DIR}/src/${header}" lines REGEX "^#include \"bitwright/")
  list(TRANSFORM lines REPLACE "^#include \"([^\"]+)\".*" "\\1")
  foreach(included IN LISTS lines)
    if(NOT included IN_LIST reached)
      bitwright_reached_headers(${included} reached)
    endif()
  endforeach()
  set(${result} ${reached} PARENT_SCOPE)
endfunction()

# Installs the libraries that libbitwright needs where its rpath looks, given the folder that libbitwright goes to.
function(bitwright_install_dependencies folder)
  cmake_path(SET prefix NORMALIZE "${ONNX_DIR}/../../..")
  install(CODE "include(\"${PROJECT_SOURCE_DIR}/cmake/bundle.cmake\")
                bitwright_bundle(\"$<TARGET_FILE:bitwright>\" \"${folder}/bitwright\")
                bitwright_bundle_licences(\"${prefix}\" \"${folder}/bitwright/licences\")" ${ARGN})
endfunction()

get_property(folders GLOBAL PROPERTY BITWRIGHT_FOLDERS)
list(TRANSFORM folders REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_library(bitwright SHARED ${objects})
add_library(bitwright::bitwright ALIAS bitwright)
target_link_libraries(bitwright PRIVATE ${folders})
target_compile_features(bitwright PUBLIC cxx_std_20)
target_include_directories(bitwright PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>" $<INSTALL_INTERFACE:include>)
set(exports "${PROJECT_SOURCE_DIR}/cmake/exports.map")
# --disable-new-dtags puts the bundled libraries ahead of those on LD_LIBRARY_PATH.
target_link_options(bitwright PRIVATE "LINKER:--version-script=${exports}"
                    "LINKER:--no-undefined,--as-needed,-Bsymbolic-functions,--disable-new-dtags")
set_target_properties(bitwright PROPERTIES
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      LINK_DEPENDS "${exports}"
                      INSTALL_RPATH "$ORIGIN/bitwright")

add_executable(bitwright_program src/bitwright/cli/main.cpp)
target_link_libraries(bitwright_program PRIVATE bitwright)
set_target_properties(bitwright_program PROPERTIES OUTPUT_NAME bitwright INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS bitwright_program RUNTIME DESTINATION bin)

install(TARGETS bitwright EXPORT bitwright LIBRARY DESTINATION lib)
bitwright_install_dependencies(lib)

bitwright_reached_headers(bitwright/bitwright.h public_headers)
foreach(header IN LISTS public_headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES src/${header} DESTINATION include/${folder})
endforeach()

install(EXPORT bitwright NAMESPACE bitwright:: FILE bitwright-config.cmake DESTINATION lib/cmake/bitwright)
write_basic_package_version_file(bitwright-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/bitwright-config-version.cmake" DESTINATION lib/cmake/bitwright)

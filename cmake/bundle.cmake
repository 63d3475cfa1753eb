if(POLICY CMP0207)
  cmake_policy(SET CMP0207 NEW)
endif()

# Included at install time. Copies what `library` needs from outside the system's folders into `folder`, each file once
# and under its soname. Those libraries find one another through $ORIGIN.
function(bitwright_bundle library folder)
  file(GET_RUNTIME_DEPENDENCIES
       LIBRARIES "${library}"
       RESOLVED_DEPENDENCIES_VAR needed
       PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|gomp|stdc\\+\\+)\\.so"
       POST_EXCLUDE_REGEXES "^(/usr)?/lib")
  cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
  foreach(link IN LISTS needed)
    cmake_path(GET link FILENAME soname)
    file(REAL_PATH "${link}" real)
    file(INSTALL DESTINATION "${folder}" TYPE FILE MESSAGE_NEVER RENAME "${soname}" FILES "${real}")
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()

# Copies the licence texts of the conda packages installed in `prefix` into `folder`, a subfolder each.
function(bitwright_bundle_licences prefix folder)
  cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
  file(GLOB records "${prefix}/conda-meta/*.json")
  foreach(file IN LISTS records)
    file(READ "${file}" record)
    string(JSON name GET "${record}" name)
    string(JSON package GET "${record}" extracted_package_dir)
    file(GLOB texts "${package}/info/licenses/*" "${prefix}/share/licenses/${name}/*")
    if(texts)
      file(INSTALL DESTINATION "${folder}/${name}" TYPE FILE MESSAGE_NEVER FILES ${texts})
    endif()
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()

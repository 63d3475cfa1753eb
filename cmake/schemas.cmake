# Downloads the wheels of tools/requirements-schemas.txt, once, and sets `result` to their folder.
function(bitwright_fetch_wheels result)
  set(requirements "${PROJECT_SOURCE_DIR}/tools/requirements-schemas.txt")
  bitwright_cache_folder(wheels "${requirements}" folder)
  file(LOCK "${folder}.lock" GUARD FUNCTION)
  if(NOT EXISTS "${folder}/complete")
    message(STATUS "Downloading the TFLite and Circle bindings into ${folder}")
    # Only their text is read, so the same wheels serve every Python.
    execute_process(COMMAND "${Python_EXECUTABLE}" -m pip download --quiet --no-deps --only-binary :all:
                            --python-version 3.11 --platform manylinux_2_27_x86_64 -r "${requirements}" -d "${folder}"
                    RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "Could not download the wheels of tools/requirements-schemas.txt. That needs the network and "
                          "`${Python_EXECUTABLE} -m pip`, or set BITWRIGHT_WHEELS; see docs/install.md.")
    endif()
    file(TOUCH "${folder}/complete")
  endif()
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

# Compiles the binary TFLite and Circle schemas into `library`, as the lists of bytes in {tflite,circle}_schema.inc.
function(bitwright_embed_schemas library)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  set(wheels "${BITWRIGHT_WHEELS}")
  if(NOT wheels)
    if(NOT BITWRIGHT_FETCH)
      message(FATAL_ERROR "With BITWRIGHT_FETCH off, set BITWRIGHT_WHEELS; see docs/install.md.")
    endif()
    bitwright_fetch_wheels(wheels)
  endif()

  set(script "${PROJECT_SOURCE_DIR}/tools/derive_schema.py")
  set(folder "${PROJECT_BINARY_DIR}/generated")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${script}")
  file(MAKE_DIRECTORY "${folder}")
  execute_process(COMMAND "${Python_EXECUTABLE}" "${script}" "${wheels}" "${folder}" COMMAND_ERROR_IS_FATAL ANY)

  get_target_property(flatc flatbuffers::flatc LOCATION)
  foreach(name tflite circle)
    execute_process(COMMAND "${flatc}" --binary --schema --no-warnings ${name}.fbs
                    WORKING_DIRECTORY "${folder}" COMMAND_ERROR_IS_FATAL ANY)
    file(READ "${folder}/${name}.bfbs" digits HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
    file(CONFIGURE OUTPUT "${folder}/${name}_schema.inc" CONTENT "@bytes@\n" @ONLY)
  endforeach()
  target_include_directories(${library} PRIVATE "${folder}")
endfunction()

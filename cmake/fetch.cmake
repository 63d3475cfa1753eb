# Sets `result` to a folder named after `kind` and the contents of `pins`. It lies outside the checkout, so that every
# clone and every pip build shares one copy, and ccache sees the same paths.
function(bitwright_cache_folder kind pins result)
  set(cache "$ENV{XDG_CACHE_HOME}")
  if(NOT cache)
    set(cache "$ENV{HOME}/.cache")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${pins}")
  file(SHA256 "${pins}" hash)
  string(SUBSTRING ${hash} 0 12 hash)
  set(${result} "${cache}/bitwright/${kind}-${hash}" PARENT_SCOPE)
endfunction()

# Puts the libraries of environment.yml on CMAKE_PREFIX_PATH, unless the caller has named a prefix that holds them.
function(bitwright_fetch_dependencies)
  find_file(supplied include/onnx/onnx_pb.h PATHS ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH NO_DEFAULT_PATH NO_CACHE)
  if(supplied)
    return()
  endif()

  set(environment "${PROJECT_SOURCE_DIR}/environment.yml")
  bitwright_cache_folder(deps "${environment}" prefix)
  file(LOCK "${prefix}.lock" GUARD FUNCTION)
  if(NOT EXISTS "${prefix}/complete")
    message(STATUS "Installing the libraries of environment.yml into ${prefix}")
    find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
    execute_process(COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/cmake/fetch.py" "${environment}" "${prefix}"
                    RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "Could not fetch the libraries of environment.yml. That needs the network and "
                          "`${Python_EXECUTABLE} -m pip install py-rattler pyyaml`; see docs/install.md.")
    endif()
    file(TOUCH "${prefix}/complete")
  endif()
  set(CMAKE_PREFIX_PATH "${prefix}" ${CMAKE_PREFIX_PATH} PARENT_SCOPE)
endfunction()

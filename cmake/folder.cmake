# Compiling a dozen files as one parses and instantiates the standard library once for them, which is most of the cost
# of the build and of clang-tidy. So the private names of a folder's files must differ.
function(bitwright_compile_in_batches target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${BITWRIGHT_BATCHES} UNITY_BUILD_BATCH_SIZE 12)
endfunction()

# bitwright_folder(formats/onnx USES ...) makes the static library bitwright_formats_onnx from that folder of
# src/bitwright, and the program bitwright_formats_onnx_test from the *_test.cpp files beside its sources.
function(bitwright_folder folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" USES)
  string(REPLACE "/" "_" name "bitwright_${folder}")
  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/bitwright/${folder}/*.cpp")
  set(tests ${sources})
  list(FILTER sources EXCLUDE REGEX "(_test|/main)\\.cpp$")
  list(FILTER tests INCLUDE REGEX "_test\\.cpp$")
  if(NOT sources)
    file(CONFIGURE OUTPUT empty.cpp CONTENT "")
    set(sources ${PROJECT_BINARY_DIR}/empty.cpp)
  endif()

  add_library(${name} STATIC ${sources})
  set_property(GLOBAL APPEND PROPERTY BITWRIGHT_FOLDERS ${name})
  target_include_directories(${name} PUBLIC "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(${name} PUBLIC ${arg_USES})
  # Without contraction, scalar arithmetic rounds alike on every CPU.
  target_compile_options(${name} PUBLIC -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
  # Highway's kernels include their own file again for each instruction set.
  if(NOT folder STREQUAL numerics)
    bitwright_compile_in_batches(${name})
  endif()

  if(BITWRIGHT_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE ${name} GTest::gtest_main GTest::gmock)
    target_compile_options(${name}_test PRIVATE -O0)
    bitwright_compile_in_batches(${name}_test)
    add_test(NAME ${name} COMMAND ${name}_test)
  endif()
endfunction()

# Compiles the files of targets/ into `library`, as the initializer list in builtin_targets.inc.
function(bitwright_embed_targets library)
  file(GLOB files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/targets/*.json")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(rows "")
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    file(READ "${file}" text)
    string(APPEND rows "{\"${name}\", R\"json(${text})json\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT generated/builtin_targets.inc CONTENT "@rows@" @ONLY)
  target_include_directories(${library} PRIVATE "${PROJECT_BINARY_DIR}/generated")
endfunction()

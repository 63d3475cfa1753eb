# The fuzzer, and the test that replays what it has found.
set(fuzz "${PROJECT_SOURCE_DIR}/tests/fuzz")
add_library(bitwright_parsers OBJECT "${fuzz}/parsers.cpp")
target_link_libraries(bitwright_parsers PUBLIC bitwright_api)

add_executable(bitwright_findings_test "${fuzz}/findings_test.cpp")
target_link_libraries(bitwright_findings_test PRIVATE bitwright_parsers GTest::gtest_main)
add_test(NAME bitwright_findings COMMAND bitwright_findings_test WORKING_DIRECTORY "${fuzz}")

if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  add_executable(bitwright_fuzzer "${fuzz}/fuzzer.cpp")
  target_link_libraries(bitwright_fuzzer PRIVATE bitwright_parsers)
  target_link_options(bitwright_fuzzer PRIVATE -fsanitize=fuzzer -static-libsan)
endif()

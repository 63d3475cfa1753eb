cmake_minimum_required(VERSION 3.24)
project(consumer CXX)

find_package(bitwright 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE bitwright::bitwright)

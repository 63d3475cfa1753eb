# The Python package: importable from python/ in the build folder, and installed as the component "python".
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package "${PROJECT_BINARY_DIR}/python/bitwright")
file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/bitwright/bindings/*.cpp")
nanobind_add_module(bitwright_python NB_SUPPRESS_WARNINGS ${sources})
bitwright_compile_in_batches(bitwright_python)
target_link_libraries(bitwright_python PRIVATE bitwright)
# For base/text.h. The bindings call nothing of fmt's own.
target_include_directories(bitwright_python SYSTEM PRIVATE $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(bitwright_python PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
set_target_properties(bitwright_python PROPERTIES
                      OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN/lib")

# Links, so that an edit to a Python file needs no build.
file(MAKE_DIRECTORY "${package}")
file(GLOB files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/python/bitwright/*.py" "${PROJECT_SOURCE_DIR}/python/bitwright/*.pyi"
     "${PROJECT_SOURCE_DIR}/python/bitwright/py.typed")
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK "${file}" "${package}/${name}" SYMBOLIC)
endforeach()

install(TARGETS bitwright_python LIBRARY DESTINATION bitwright COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS bitwright LIBRARY DESTINATION bitwright/lib COMPONENT python EXCLUDE_FROM_ALL NAMELINK_SKIP)
bitwright_install_dependencies(bitwright/lib COMPONENT python EXCLUDE_FROM_ALL)
file(GLOB licence "${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/*")
install(FILES ${licence} DESTINATION bitwright/lib/bitwright/licences/nanobind COMPONENT python EXCLUDE_FROM_ALL)

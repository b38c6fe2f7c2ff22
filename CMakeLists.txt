cmake_minimum_required(VERSION 3.24)
project(tf_vision_ops LANGUAGES CXX)

set(PREBUILT_PLUGIN "" CACHE FILEPATH "Package this library instead of compiling one")
set(KERNEL_BACKEND "" CACHE STRING "Build the cpu, cuda or emulated kernels without TensorFlow")

find_package(Python REQUIRED COMPONENTS Interpreter)
include(build_support/settings.cmake)

if(KERNEL_BACKEND)
  add_subdirectory(cc/binding)
  return()
endif()

read_settings(TENSORFLOW tensorflow_config.py version flags libraries include include_directories
              has_highway highway_url highway_sha256)

# `import` compares this with the running TensorFlow before it loads the plugin.
file(WRITE ${PROJECT_BINARY_DIR}/tensorflow_version.txt ${TENSORFLOW_version})
install(FILES ${PROJECT_BINARY_DIR}/tensorflow_version.txt DESTINATION tf_vision_ops)

if(PREBUILT_PLUGIN)
  install(PROGRAMS ${PREBUILT_PLUGIN} DESTINATION tf_vision_ops)
else()
  # In a subdirectory, the objects survive when pip's isolated build environment moves and the
  # top-level cache is cleared.
  add_subdirectory(cc)
endif()

# The TensorFlow plugin.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS core/*.cc kernels/*.cc tensorflow/*.cc)
add_library(vision_ops MODULE ${sources})
set_target_properties(vision_ops PROPERTIES PREFIX _)
# Parsing TensorFlow's headers takes most of these files' time, so they compile as one.
file(GLOB glue CONFIGURE_DEPENDS tensorflow/*.cc tensorflow/xla/lowering.cc)
set_source_files_properties(${glue} PROPERTIES UNITY_GROUP tensorflow)
set_target_properties(vision_ops PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
list(TRANSFORM TENSORFLOW_include_directories PREPEND ${TENSORFLOW_include}/)
target_include_directories(vision_ops PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(
  vision_ops SYSTEM PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${TENSORFLOW_include_directories}>")
target_compile_options(vision_ops PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${TENSORFLOW_flags};-Wall>")
target_link_libraries(vision_ops PRIVATE ${TENSORFLOW_libraries})

if(NOT TENSORFLOW_has_highway)
  foreach(part CONTRIB EXAMPLES INSTALL TESTS)
    set(HWY_ENABLE_${part} OFF CACHE BOOL "")
  endforeach()
  include(FetchContent)
  FetchContent_Declare(
    hwy URL ${TENSORFLOW_highway_url} URL_HASH SHA256=${TENSORFLOW_highway_sha256}
    FIND_PACKAGE_ARGS 1.2)
  FetchContent_MakeAvailable(hwy)
  target_link_libraries(vision_ops PRIVATE $<IF:$<TARGET_EXISTS:hwy::hwy>,hwy::hwy,hwy>)
endif()

add_cuda_kernels(vision_ops)

install(TARGETS vision_ops DESTINATION tf_vision_ops)

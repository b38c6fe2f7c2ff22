# Gives CMake the build settings that Bazel uses too.

# Sets `<prefix>_<key>` for each further argument, a key of the JSON object that `script` prints.
# Arrays become lists.
function(read_settings prefix script)
  execute_process(
    COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${script}
    OUTPUT_VARIABLE json
    COMMAND_ERROR_IS_FATAL ANY)
  foreach(key IN LISTS ARGN)
    string(JSON value GET ${json} ${key})
    string(JSON type TYPE ${json} ${key})
    if(type STREQUAL ARRAY)
      set(value "")
      set(index 0)
      string(JSON count LENGTH ${json} ${key})
      while(index LESS count)
        string(JSON item GET ${json} ${key} ${index})
        list(APPEND value ${item})
        math(EXPR index "${index} + 1")
      endwhile()
    endif()
    set(${prefix}_${key} "${value}" PARENT_SCOPE)
  endforeach()
endfunction()

# Adds the CUDA kernels to `target`, if cuda_config.py finds an nvcc. It is a macro because
# `enable_language` must be called at file scope.
macro(add_cuda_kernels target)
  read_settings(CUDA cuda_config.py nvcc link)
  if(CUDA_nvcc)
    list(POP_FRONT CUDA_nvcc CMAKE_CUDA_COMPILER)
    # CMake would otherwise keep the first nvcc that this build directory used.
    if(NOT CMAKE_CUDA_COMPILER STREQUAL PREVIOUS_NVCC)
      file(REMOVE ${CMAKE_BINARY_DIR}/CMakeFiles/${CMAKE_VERSION}/CMakeCUDACompiler.cmake)
      set(PREVIOUS_NVCC ${CMAKE_CUDA_COMPILER} CACHE INTERNAL "")
    endif()
    # The settings select the architectures and the runtime library.
    set(CMAKE_CUDA_ARCHITECTURES OFF)
    enable_language(CUDA)
    set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES OFF CUDA_RUNTIME_LIBRARY None)
    file(GLOB cuda_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cc/kernels/*/cuda/*.cu)
    target_sources(${target} PRIVATE ${cuda_sources})
    # Parsing headers is half of a file's time, so from CMake 3.31 on each family is one unit.
    foreach(source IN LISTS cuda_sources)
      string(REGEX REPLACE ".*/([^/]+)/cuda/[^/]+$" "\\1" family ${source})
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${family})
    endforeach()
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    target_compile_definitions(${target} PRIVATE VISION_OPS_CUDA)
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${CUDA_nvcc}>")
    target_link_libraries(${target} PRIVATE ${CUDA_link})
  endif()
endmacro()

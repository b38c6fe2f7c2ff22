# One backend's kernels behind C functions, without TensorFlow, for tests and benchmarks.
# build_support/kernel_library.py configures and loads it.

set(KERNEL_FLAGS "" CACHE STRING "A list of further C++ compiler and linker flags")

file(GLOB sources CONFIGURE_DEPENDS ../core/*.cc ../kernels/*/*.cc)
add_library(kernels MODULE binding.cc ${sources})
target_include_directories(kernels PRIVATE ${PROJECT_SOURCE_DIR})
set(flags -std=c++17 -O2 -ffp-contract=off)

if(KERNEL_BACKEND STREQUAL cpu)
  # Of TensorFlow, it takes only the flags and Highway's headers.
  read_settings(TENSORFLOW tensorflow_config.py flags include)
  set(flags ${TENSORFLOW_flags})
  file(GLOB sources CONFIGURE_DEPENDS ../kernels/*/cpu/*.cc)
  target_sources(kernels PRIVATE highway_runtime.cc ${sources})
  target_include_directories(kernels SYSTEM PRIVATE ${TENSORFLOW_include}/external/highway)
elseif(KERNEL_BACKEND STREQUAL cuda)
  set(ENV{TF_VISION_OPS_CUDA} 1)
  set(ENV{TF_VISION_OPS_CUDA_ARCHS} native)
  add_cuda_kernels(kernels)
  target_include_directories(kernels SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_compile_options(kernels PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>)
  target_compile_definitions(kernels PRIVATE VISION_OPS_NO_CPU)
elseif(KERNEL_BACKEND STREQUAL emulated)
  set(emulator ${PROJECT_SOURCE_DIR}/tests/kernels/emulation)
  set(flags -std=c++20 -O1 -march=native -fno-strict-aliasing -ffp-contract=off)
  file(GLOB sources CONFIGURE_DEPENDS ../kernels/*/cuda/*.cu ${emulator}/*.cc)
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
  target_sources(kernels PRIVATE ${sources})
  # First, since it also replaces the project's header of PTX instructions.
  target_include_directories(kernels BEFORE PRIVATE ${emulator})
  target_compile_definitions(kernels PRIVATE VISION_OPS_CUDA VISION_OPS_EMULATED VISION_OPS_NO_CPU)
else()
  message(FATAL_ERROR "KERNEL_BACKEND must be cpu, cuda or emulated, got ${KERNEL_BACKEND}")
endif()

target_compile_options(kernels PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags};${KERNEL_FLAGS}>")
target_link_options(kernels PRIVATE ${KERNEL_FLAGS})

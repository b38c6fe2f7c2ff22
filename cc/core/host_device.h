// Marks a function that CUDA kernels also call. Constexpr functions need no
// annotation.
#ifndef CC_CORE_HOST_DEVICE_H_
#define CC_CORE_HOST_DEVICE_H_

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__
#else
#define HOST_DEVICE
#endif

#endif  // CC_CORE_HOST_DEVICE_H_

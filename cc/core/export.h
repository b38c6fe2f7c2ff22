// Marks a function that Python calls through ctypes.
#ifndef CC_CORE_EXPORT_H_
#define CC_CORE_EXPORT_H_

#define VISION_OPS_EXPORT extern "C" __attribute__((visibility("default")))

#endif  // CC_CORE_EXPORT_H_

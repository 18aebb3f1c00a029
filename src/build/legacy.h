// Brings back what CUDA removed and courses still teach. Each part is turned on by a remedy, and
// only for a program that did not compile without it.
#pragma once
#ifdef __CUDACC__

#if defined(CUGRADE_THREAD_FUNCTIONS) && CUDART_VERSION >= 13000
#define cudaThreadSynchronize cudaDeviceSynchronize
#define cudaThreadExit cudaDeviceReset
#define cudaThreadSetLimit cudaDeviceSetLimit
#define cudaThreadGetLimit cudaDeviceGetLimit
#define cudaThreadSetCacheConfig cudaDeviceSetCacheConfig
#define cudaThreadGetCacheConfig cudaDeviceGetCacheConfig
#endif

#if defined(CUGRADE_VERSIONED_FUNCTIONS) && CUDART_VERSION >= 13000
#define cudaGetDeviceProperties_v2 cudaGetDeviceProperties
#define cudaEventElapsedTime_v2 cudaEventElapsedTime
#define cudaMemPrefetchAsync_v2 cudaMemPrefetchAsync
#define cudaMemAdvise_v2 cudaMemAdvise
#endif

#ifdef CUGRADE_DEVICE_NUMBERS
inline cudaMemLocation cugrade_location(int device) {
    cudaMemLocation location;
    location.type = device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice;
    location.id = device == cudaCpuDeviceId ? 0 : device;
    return location;
}

inline cudaError_t cudaMemPrefetchAsync(const void *address, size_t bytes, int device,
                                        cudaStream_t stream = 0) {
    return cudaMemPrefetchAsync(address, bytes, cugrade_location(device), 0, stream);
}

inline cudaError_t cudaMemAdvise(const void *address, size_t bytes, cudaMemoryAdvise advice,
                                 int device) {
    return cudaMemAdvise(address, bytes, advice, cugrade_location(device));
}
#endif

#ifdef CUGRADE_DEVICE_PROPERTIES
struct cugrade_properties : cudaDeviceProp {
    int clockRate, memoryClockRate, computeMode, deviceOverlap, kernelExecTimeoutEnabled;
    int maxTexture1DLinear, singleToDoublePrecisionPerfRatio, cooperativeMultiDeviceLaunch;
};

inline cudaError_t cudaGetDeviceProperties(cugrade_properties *result, int device) {
    *result = cugrade_properties();
    cudaError_t status = cudaGetDeviceProperties(static_cast<cudaDeviceProp *>(result), device);
    if (status != cudaSuccess) return status;
    cudaDeviceGetAttribute(&result->clockRate, cudaDevAttrClockRate, device);
    cudaDeviceGetAttribute(&result->memoryClockRate, cudaDevAttrMemoryClockRate, device);
    cudaDeviceGetAttribute(&result->computeMode, cudaDevAttrComputeMode, device);
    cudaDeviceGetAttribute(&result->deviceOverlap, cudaDevAttrGpuOverlap, device);
    cudaDeviceGetAttribute(&result->kernelExecTimeoutEnabled, cudaDevAttrKernelExecTimeout, device);
    cudaDeviceGetAttribute(&result->maxTexture1DLinear, cudaDevAttrMaxTexture1DLinearWidth, device);
    return cudaDeviceGetAttribute(&result->singleToDoublePrecisionPerfRatio,
                                  cudaDevAttrSingleToDoublePrecisionPerfRatio, device);
}
#define cudaDeviceProp cugrade_properties
#endif

#if defined(CUGRADE_GRAPH_EDGES) && CUDART_VERSION >= 13000
inline cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t *from,
                                            const cudaGraphNode_t *to, size_t count) {
    return cudaGraphAddDependencies(graph, from, to, nullptr, count);
}

inline cudaError_t cudaGraphRemoveDependencies(cudaGraph_t graph, const cudaGraphNode_t *from,
                                               const cudaGraphNode_t *to, size_t count) {
    return cudaGraphRemoveDependencies(graph, from, to, nullptr, count);
}

inline cudaError_t cudaGraphGetEdges(cudaGraph_t graph, cudaGraphNode_t *from, cudaGraphNode_t *to,
                                     size_t *count) {
    return cudaGraphGetEdges(graph, from, to, nullptr, count);
}

inline cudaError_t cudaGraphNodeGetDependencies(cudaGraphNode_t node, cudaGraphNode_t *others,
                                                size_t *count) {
    return cudaGraphNodeGetDependencies(node, others, nullptr, count);
}

inline cudaError_t cudaGraphNodeGetDependentNodes(cudaGraphNode_t node, cudaGraphNode_t *others,
                                                  size_t *count) {
    return cudaGraphNodeGetDependentNodes(node, others, nullptr, count);
}
#endif

#if defined(CUGRADE_CONTEXTS) && CUDART_VERSION >= 13000
#include <cuda.h>

inline CUresult cuCtxCreate(CUcontext *context, unsigned flags, CUdevice device) {
    return cuCtxCreate(context, 0, flags, device);
}
#endif

#ifdef CUGRADE_INTRINSICS
__device__ inline int mul24(int a, int b) { return __mul24(a, b); }
__device__ inline unsigned umul24(unsigned a, unsigned b) { return __umul24(a, b); }
__device__ inline int mulhi(int a, int b) { return __mulhi(a, b); }
__device__ inline unsigned mulhi(unsigned a, unsigned b) { return __umulhi(a, b); }
__device__ inline float int_as_float(int a) { return __int_as_float(a); }
__device__ inline float uint_as_float(unsigned a) { return __uint_as_float(a); }
__device__ inline int float_as_int(float a) { return __float_as_int(a); }
__device__ inline unsigned float_as_uint(float a) { return __float_as_uint(a); }
#endif

#ifdef CUGRADE_SATURATE
__device__ inline float saturate(float a) { return __saturatef(a); }
#endif

#ifdef CUGRADE_WARP_FUNCTIONS
#define __shfl(...) __shfl_sync(__activemask(), __VA_ARGS__)
#define __shfl_up(...) __shfl_up_sync(__activemask(), __VA_ARGS__)
#define __shfl_down(...) __shfl_down_sync(__activemask(), __VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_sync(__activemask(), __VA_ARGS__)
#define __any(...) __any_sync(__activemask(), __VA_ARGS__)
#define __all(...) __all_sync(__activemask(), __VA_ARGS__)
#define __ballot(...) __ballot_sync(__activemask(), __VA_ARGS__)
#endif

#endif

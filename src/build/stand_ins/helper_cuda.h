// A stand-in for the header of this name in NVIDIA's samples.
#pragma once
#include "helper_string.h"
#include <stdint.h>

#ifndef MAX
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif

#ifdef __cplusplus
#include <cuda_runtime.h>

#define checkCudaErrors(call) cugrade_require((call), #call, __FILE__, __LINE__)
#define getLastCudaError(what) cugrade_require(cudaGetLastError(), (what), __FILE__, __LINE__)

// The libraries' statuses are checked with the same macro, and are all 0 on success.
template <class Status> const char *_cudaGetErrorEnum(Status) { return "a library's error"; }
inline const char *_cudaGetErrorEnum(cudaError_t status) { return cudaGetErrorName(status); }

template <class Status>
void cugrade_require(Status status, const char *what, const char *file, int line) {
    if (!status) return;
    fprintf(stderr, "%s:%d: %s failed with %s (%d)\n", file, line, what, _cudaGetErrorEnum(status),
            (int)status);
    exit(EXIT_FAILURE);
}

inline int _ConvertSMVer2Cores(int major, int minor) {
    return major == 7 || (major == 8 && minor == 0) ? 64 : 128;
}

inline const char *_ConvertSMVer2ArchName(int major, int minor) {
    if (major == 7) return minor == 5 ? "Turing" : "Volta";
    if (major == 8) return minor == 9 ? "Ada" : "Ampere";
    return major == 9 ? "Hopper" : "Blackwell";
}

// A run sees only one device.
inline int gpuGetMaxGflopsDeviceId() { return 0; }

inline int findCudaDevice(int, const char **) {
    int major = 0, minor = 0;
    checkCudaErrors(cudaSetDevice(0));
    checkCudaErrors(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
    checkCudaErrors(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, 0));
    // An expected output may hold this line, so it has the original's form.
    printf("GPU Device 0: \"%s\" with compute capability %d.%d\n\n",
           _ConvertSMVer2ArchName(major, minor), major, minor);
    return 0;
}
#endif

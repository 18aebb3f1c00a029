// A stand-in for the utility library of NVIDIA's SDK up to CUDA 4. It is also `cutil_inline.h`.
#ifndef CUGRADE_CUTIL_H
#define CUGRADE_CUTIL_H
#include "helper_cuda.h"
#include "helper_timer.h"
#include <math.h>

#ifdef __cplusplus
#include <map>
#include <vector>

enum CUTBoolean { CUTFalse, CUTTrue };

// These were blocks, so programs may have no semicolon after them.
#define CUDA_SAFE_CALL(call)                                                                       \
    { checkCudaErrors(call); }
#define CUDA_SAFE_CALL_NO_SYNC CUDA_SAFE_CALL
#define CUT_SAFE_CALL(call)                                                                        \
    { cugrade_require(!(call), #call, __FILE__, __LINE__); }
// Some versions waited here, and a program may rely on that.
#define CUT_CHECK_ERROR(what)                                                                      \
    {                                                                                              \
        getLastCudaError(what);                                                                    \
        checkCudaErrors(cudaDeviceSynchronize());                                                  \
    }
#define CUT_DEVICE_INIT(...)                                                                       \
    { checkCudaErrors(cudaSetDevice(0)); }
#define CUT_EXIT(...)                                                                              \
    { exit(EXIT_SUCCESS); }

#define cutilSafeCall checkCudaErrors
#define cutilSafeCallNoSync checkCudaErrors
#define cutilCheckError(call) cugrade_require(!(call), #call, __FILE__, __LINE__)
#define cutilCheckMsg getLastCudaError
#define cutilDeviceSynchronize cudaDeviceSynchronize
#define cutilDeviceReset cudaDeviceReset
#define cutilExit(...) exit(EXIT_SUCCESS)
#define cutGetMaxGflopsDeviceId gpuGetMaxGflopsDeviceId
#define cutFree free

inline std::map<unsigned, StopWatchInterface> &cugrade_timers() {
    static std::map<unsigned, StopWatchInterface> timers;
    return timers;
}
inline CUTBoolean cutCreateTimer(unsigned *timer) {
    *timer = cugrade_timers().size() + 1;
    return cugrade_timers()[*timer].reset(), CUTTrue;
}
inline CUTBoolean cutDeleteTimer(unsigned) { return CUTTrue; }
inline CUTBoolean cutStartTimer(unsigned timer) { return cugrade_timers()[timer].start(), CUTTrue; }
inline CUTBoolean cutStopTimer(unsigned timer) { return cugrade_timers()[timer].stop(), CUTTrue; }
inline CUTBoolean cutResetTimer(unsigned timer) { return cugrade_timers()[timer].reset(), CUTTrue; }
inline float cutGetTimerValue(unsigned timer) { return cugrade_timers()[timer].getTime(); }
inline float cutGetAverageTimerValue(unsigned timer) {
    return cugrade_timers()[timer].getAverageTime();
}

inline CUTBoolean cutCheckCmdLineFlag(int count, const char **words, const char *name) {
    return CUTBoolean(checkCmdLineFlag(count, words, name));
}
inline CUTBoolean cutGetCmdLineArgumenti(int count, const char **words, const char *name,
                                         int *value) {
    if (!checkCmdLineFlag(count, words, name)) return CUTFalse;
    return *value = getCmdLineArgumentInt(count, words, name), CUTTrue;
}

template <class Number>
CUTBoolean cugrade_compare(const Number *wanted, const Number *found, unsigned count,
                           double tolerance = 0) {
    unsigned same = 0;
    while (same < count && fabs((double)wanted[same] - found[same]) <= tolerance) same++;
    return CUTBoolean(same == count);
}
#define cutComparei cugrade_compare<int>
#define cutComparef cugrade_compare<float>
#define cutComparefe cugrade_compare<float>

// It fills the caller's array if there is one, which must then have just the file's length.
template <class Number>
CUTBoolean cugrade_read(const char *path, Number **numbers, unsigned *count, bool = false) {
    std::ifstream file(path);
    if (!file) return CUTFalse;
    std::vector<Number> all;
    for (Number number; file >> number;) all.push_back(number);
    if (*numbers && *count != all.size()) return CUTFalse;
    if (!*numbers) *numbers = (Number *)malloc(all.size() * sizeof(Number));
    for (*count = 0; *count < all.size(); ++*count) (*numbers)[*count] = all[*count];
    return CUTTrue;
}
#define cutReadFilei cugrade_read<int>
#define cutReadFilef cugrade_read<float>

inline CUTBoolean cutWriteFilef(const char *path, const float *numbers, unsigned count,
                                float tolerance, bool = false) {
    std::ofstream file(path);
    file << "# " << tolerance << '\n';
    for (unsigned index = 0; index < count; index++) file << numbers[index] << ' ';
    return CUTBoolean((file << std::endl).good());
}
#endif
#endif

// cuBLAS's handles and its helpers for copying, and the first API that it had, which has no
// handles.
#include "cublas.h"

#include <utility>

using shim::CUBLAS;

namespace {

const shim::LibraryError CUBLAS_ERRORS[] = {
    {0, "CUBLAS_STATUS_SUCCESS", "success"},
    {1, "CUBLAS_STATUS_NOT_INITIALIZED", "the library was not initialized"},
    {3, "CUBLAS_STATUS_ALLOC_FAILED", "the resource allocation failed"},
    {7, "CUBLAS_STATUS_INVALID_VALUE",
     "an unsupported value or parameter was passed to the function"},
    {8, "CUBLAS_STATUS_ARCH_MISMATCH",
     "the function requires an architectural feature absent from the device"},
    {11, "CUBLAS_STATUS_MAPPING_ERROR", "an access to GPU memory space failed"},
    {13, "CUBLAS_STATUS_EXECUTION_FAILED", "the function failed to launch on the GPU"},
    {14, "CUBLAS_STATUS_INTERNAL_ERROR", "an internal operation failed"},
    {15, "CUBLAS_STATUS_NOT_SUPPORTED", "the requested functionality is not supported"},
    {16, "CUBLAS_STATUS_LICENSE_ERROR", "the license check failed"},
    {-1, "unrecognized status", "unrecognized status"},
};

int real_cublas(const char *name, long first = 0, long second = 0, long third = 0) {
    return reinterpret_cast<int (*)(long, long, long)>(CUBLAS.symbol(name))(first, second, third);
}

// The shim needs a handle's settings on both devices.
template <typename T>
int set_mode(const char *name, long handle, T shim::HandleState::*mode, T value) {
    shim::HandleState *state = shim::state_of(CUBLAS, handle);
    int status = shim::settings().on_cpu ? !state : real_cublas(name, handle, long(value));
    if (state && !status) state->*mode = value;
    return status;
}

template <typename T>
int get_mode(const char *name, long handle, T shim::HandleState::*mode, T *result) {
    if (!shim::settings().on_cpu) return real_cublas(name, handle, shim::word(result));
    const shim::HandleState *state = shim::state_of(CUBLAS, handle);
    if (state && result) *result = state->*mode;
    return !state ? shim::NOT_INITIALIZED : result ? 0 : shim::INVALID_VALUE;
}

// A vector is a matrix of one row. These are the runtime's own copies, on a GPU too.
int copy_matrix(const char *api, long rows, long columns, long bytes, const void *from,
                long from_step, void *to, long to_step, const cudaStream_t *stream = nullptr) {
    if (rows < 0 || columns < 0 || bytes <= 0 || from_step <= 0 || to_step <= 0)
        return shim::INVALID_VALUE;
    if (rows == 0 || columns == 0) return 0;
    if (from_step == rows && to_step == rows)
        from_step = to_step = rows *= std::exchange(columns, 1);
    auto kind = api[sizeof "cublas" - 1] == 'S' ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    size_t to_pitch = to_step * bytes, from_pitch = from_step * bytes, width = rows * bytes;
    shim::OnBehalfOf named(api);
    cudaError_t earlier = shim::own_last_error;
    cudaError_t status =
        columns == 1 && stream ? cudaMemcpyAsync(to, from, width, kind, *stream)
        : columns == 1         ? cudaMemcpy(to, from, width, kind)
        : stream ? cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, columns, kind, *stream)
                 : cudaMemcpy2D(to, to_pitch, from, from_pitch, width, columns, kind);
    shim::own_last_error = earlier;
    return status ? shim::MAPPING_ERROR : 0;
}

} // namespace

const shim::Library shim::CUBLAS = {CUDART_VERSION < 13000 ? "libcublas.so.12" : "libcublas.so.13",
                                    INVALID_VALUE, EXECUTION_FAILED, CUBLAS_ERRORS};

EXPORT int cublasCreate_v2(long *result) {
    if (!result) return shim::INVALID_VALUE;
    int status = shim::settings().on_cpu ? 0 : real_cublas(__func__, shim::word(result));
    if (shim::settings().on_cpu) *result = shim::word(new char);
    if (!status) shim::state_of(CUBLAS, *result, true);
    return status;
}

EXPORT int cublasDestroy_v2(long handle) {
    shim::wait_as("cublasDestroy");
    int status =
        shim::settings().on_cpu ? !shim::state_of(CUBLAS, handle) : real_cublas(__func__, handle);
    shim::forget_handle(CUBLAS, handle);
    return status;
}

// Some shared set-up code makes a cuBLASLt handle for every program, whether or not it uses one.
EXPORT int cublasLtCreate(long *result) {
    if (!shim::settings().on_cpu) return real_cublas(__func__, shim::word(result));
    return shim::give(result, 1L) ? shim::INVALID_VALUE : 0;
}

EXPORT int cublasLtDestroy(long handle) {
    return shim::settings().on_cpu ? !handle : real_cublas(__func__, handle);
}

#define SETTING(name, suffix, Type, field)                                                         \
    EXPORT int cublasSet##name##suffix(long handle, Type value) {                                  \
        return set_mode(__func__, handle, &shim::HandleState::field, value);                       \
    }                                                                                              \
    EXPORT int cublasGet##name##suffix(long handle, Type *result) {                                \
        return get_mode(__func__, handle, &shim::HandleState::field, result);                      \
    }
SETTING(Stream, _v2, cudaStream_t, stream)
SETTING(PointerMode, _v2, int, pointer_mode)
SETTING(MathMode, , int, math_mode)

EXPORT int cublasGetVersion_v2(long handle, int *result) {
    if (!shim::settings().on_cpu) return real_cublas(__func__, handle, shim::word(result));
    return shim::give(result, CUDART_VERSION / 1000 * 10000) ? shim::INVALID_VALUE : 0;
}

EXPORT const char *cublasGetStatusName(int status) { return CUBLAS.error(status).name; }
EXPORT const char *cublasGetStatusString(int status) { return CUBLAS.error(status).text; }

#define BOTH_SIDES int bytes, const void *from, int from_step, void *to, int to_step
#define COPIES(verb)                                                                               \
    EXPORT int cublas##verb##Vector(int n, BOTH_SIDES) {                                           \
        return copy_matrix(__func__, 1, n, bytes, from, from_step, to, to_step);                   \
    }                                                                                              \
    EXPORT int cublas##verb##VectorAsync(int n, BOTH_SIDES, cudaStream_t stream) {                 \
        return copy_matrix(__func__, 1, n, bytes, from, from_step, to, to_step, &stream);          \
    }                                                                                              \
    EXPORT int cublas##verb##Matrix(int rows, int columns, BOTH_SIDES) {                           \
        return copy_matrix(__func__, rows, columns, bytes, from, from_step, to, to_step);          \
    }                                                                                              \
    EXPORT int cublas##verb##MatrixAsync(int rows, int columns, BOTH_SIDES, cudaStream_t stream) { \
        return copy_matrix(__func__, rows, columns, bytes, from, from_step, to, to_step, &stream); \
    }
COPIES(Set)
COPIES(Get)

// The first API is the second one with a handle of the shim's own.
namespace {

int first_api_status = 0;

long first_api_handle() {
    static long handle = 0;
    if (!handle) cublasCreate_v2(&handle);
    return handle;
}

int operation_of(char letter) {
    const std::string LETTERS = "NnTtCc";
    return LETTERS.find(letter) / 2;
}

template <typename... Arguments>
INLINE void call_second_api(const char *name, Arguments... arguments) {
    void *function = dlsym(RTLD_DEFAULT, (name + std::string("_v2")).c_str());
    first_api_status =
        reinterpret_cast<int (*)(long, Arguments...)>(function)(first_api_handle(), arguments...);
}

} // namespace

// On a GPU the real library is started too, for the functions that the shim lacks.
EXPORT int cublasInit() { return shim::settings().on_cpu ? 0 : real_cublas(__func__); }

EXPORT int cublasShutdown() {
    shim::wait_as(__func__);
    return 0;
}

EXPORT int cublasGetError() {
    int untraced = shim::settings().on_cpu ? 0 : real_cublas(__func__);
    return first_api_status ? std::exchange(first_api_status, 0) : untraced;
}

EXPORT int cublasAlloc(int count, int bytes, void **result) {
    if (count <= 0 || bytes <= 0) return shim::INVALID_VALUE;
    shim::OnBehalfOf named(__func__);
    return cudaMalloc(result, size_t(count) * bytes) ? shim::ALLOC_FAILED : 0;
}

EXPORT int cublasFree(void *address) {
    shim::OnBehalfOf named(__func__);
    return cudaFree(address) ? shim::EXECUTION_FAILED : 0;
}

#define FIRST_API(P, T)                                                                            \
    EXPORT void cublas##P##axpy(int n, T alpha, T *x, int x_step, T *y, int y_step) {              \
        call_second_api(__func__, n, &alpha, x, x_step, y, y_step);                                \
    }                                                                                              \
    EXPORT void cublas##P##scal(int n, T alpha, T *x, int step) {                                  \
        call_second_api(__func__, n, &alpha, x, step);                                             \
    }                                                                                              \
    EXPORT void cublas##P##copy(int n, T *x, int x_step, T *y, int y_step) {                       \
        call_second_api(__func__, n, x, x_step, y, y_step);                                        \
    }                                                                                              \
    EXPORT T cublas##P##dot(int n, T *x, int x_step, T *y, int y_step) {                           \
        T result = 0;                                                                              \
        return call_second_api(__func__, n, x, x_step, y, y_step, &result), result;                \
    }                                                                                              \
    EXPORT T cublas##P##nrm2(int n, T *x, int step) {                                              \
        T result = 0;                                                                              \
        return call_second_api(__func__, n, x, step, &result), result;                             \
    }                                                                                              \
    EXPORT void cublas##P##gemv(char op, int m, int n, T alpha, T *a, int lda, T *x, int x_step,   \
                                T beta, T *y, int y_step) {                                        \
        call_second_api(__func__, operation_of(op), m, n, &alpha, a, lda, x, x_step, &beta, y,     \
                        y_step);                                                                   \
    }                                                                                              \
    EXPORT void cublas##P##gemm(char op_a, char op_b, int m, int n, int k, T alpha, T *a, int lda, \
                                T *b, int ldb, T beta, T *c, int ldc) {                            \
        call_second_api(__func__, operation_of(op_a), operation_of(op_b), m, n, k, &alpha, a, lda, \
                        b, ldb, &beta, c, ldc);                                                    \
    }
FIRST_API(S, float)
FIRST_API(D, double)

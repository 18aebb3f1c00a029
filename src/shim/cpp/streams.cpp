// Streams, events, waiting and errors.
#include "graphs.h"

#include <map>

using shim::Call;
using shim::stream_number;
using shim::word;

namespace {

struct StreamDevices {
    std::recursive_mutex lock;
    std::map<void *, int> by_handle;
};

cudaError_t create_stream(const char *api, cudaStream_t *result, unsigned flags,
                          shim::Work on_gpu) {
    cudaError_t status = Call(api, protocol::CreateStream{flags}).makes(result).run(on_gpu);
    StreamDevices &devices = shim::immortal<StreamDevices>();
    std::lock_guard<std::recursive_mutex> hold(devices.lock);
    if (status == cudaSuccess) devices.by_handle[*result] = shim::current_device;
    return status;
}

cudaError_t create_event(const char *api, cudaEvent_t *result, unsigned flags, shim::Work on_gpu) {
    return Call(api, protocol::CreateEvent{flags}).makes(result).run(on_gpu);
}

cudaError_t record_event(const char *api, cudaEvent_t event, cudaStream_t stream,
                         shim::Work on_gpu) {
    Call call(api, protocol::RecordEvent{word(event), stream_number(stream)});
    return call.stream(stream).run(
        on_gpu, [&] { return shim::capture_event(event, stream) ? cudaSuccess : call.send(); });
}

cudaError_t inspect(const char *api, cudaError_t seen) {
    Call(api, protocol::InspectError{uint32_t(seen)}).answer(cudaSuccess);
    return seen;
}

cudaError_t last_error(shim::Work on_gpu) {
    cudaError_t from_device = shim::settings().on_cpu ? cudaSuccess : on_gpu();
    return from_device != cudaSuccess ? from_device : shim::own_last_error;
}

} // namespace

int shim::device_of_stream(cudaStream_t stream) {
    StreamDevices &devices = immortal<StreamDevices>();
    std::lock_guard<std::recursive_mutex> hold(devices.lock);
    auto found = devices.by_handle.find(stream);
    return found == devices.by_handle.end() ? current_device : found->second;
}

EXPORT cudaError_t cudaDeviceSynchronize() {
    return Call(__func__, protocol::WaitForDevice{}).run(FORWARD(cudaDeviceSynchronize));
}

EXPORT cudaError_t cudaDeviceReset() {
    shim::forget_allocations();
    return Call(__func__, protocol::ResetDevice{}).run(FORWARD(cudaDeviceReset));
}

#if CUDART_VERSION < 13000
EXPORT cudaError_t cudaThreadSynchronize() { return cudaDeviceSynchronize(); }
EXPORT cudaError_t cudaThreadExit() { return cudaDeviceReset(); }
#endif

EXPORT cudaError_t cudaStreamCreate(cudaStream_t *result) {
    return create_stream(__func__, result, 0, FORWARD(cudaStreamCreate, result));
}

EXPORT cudaError_t cudaStreamCreateWithFlags(cudaStream_t *result, unsigned flags) {
    return create_stream(__func__, result, flags,
                         FORWARD(cudaStreamCreateWithFlags, result, flags));
}

EXPORT cudaError_t cudaStreamCreateWithPriority(cudaStream_t *result, unsigned flags,
                                                int priority) {
    return create_stream(__func__, result, flags,
                         FORWARD(cudaStreamCreateWithPriority, result, flags, priority));
}

EXPORT cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return Call(__func__, protocol::DestroyStream{stream_number(stream)})
        .stream(stream)
        .run(FORWARD(cudaStreamDestroy, stream));
}

EXPORT cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned *result) {
    return Call(__func__).run(FORWARD(cudaStreamGetFlags, stream, result),
                              ASK(GetStreamFlags{stream_number(stream)}, result));
}

EXPORT cudaError_t cudaStreamGetPriority(cudaStream_t stream, int *result) {
    return Call(__func__).run(FORWARD(cudaStreamGetPriority, stream, result),
                              [&] { return shim::give_if_healthy(result, 0); });
}

#if CUDART_VERSION >= 12080
EXPORT cudaError_t cudaStreamGetDevice(cudaStream_t stream, int *result) {
    return Call(__func__).run(FORWARD(cudaStreamGetDevice, stream, result), [&] {
        return shim::give_if_healthy(result, shim::device_of_stream(stream));
    });
}
#endif

EXPORT cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return Call(__func__, protocol::WaitForStream{stream_number(stream), false})
        .stream(stream)
        .run(FORWARD(cudaStreamSynchronize, stream));
}

EXPORT cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return Call(__func__, protocol::WaitForStream{stream_number(stream), true})
        .stream(stream)
        .run(FORWARD(cudaStreamQuery, stream));
}

EXPORT cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    Call call(__func__, protocol::OrderAfterEvent{word(event), stream_number(stream), flags});
    return call.stream(stream).run(FORWARD(cudaStreamWaitEvent, stream, event, flags), [&] {
        return shim::join_capture(stream, event) ? cudaSuccess : call.send();
    });
}

// The CPU device finishes the stream's work at once, and the function is called from here.
EXPORT cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data) {
    bool is_due = shim::settings().on_cpu && !shim::goes_into_graph(stream);
    Call call(__func__, protocol::QueueCallback{stream_number(stream)});
    cudaError_t status =
        call.stream(stream).run(FORWARD(cudaLaunchHostFunc, stream, function, data), [&] {
            return is_due ? call.send() : shim::keep_host_call({function, data});
        });
    if (status == cudaSuccess && is_due) function(data);
    return status;
}

EXPORT cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t function,
                                         void *data, unsigned flags) {
    cudaError_t status = Call(__func__, protocol::QueueCallback{stream_number(stream)})
                             .stream(stream)
                             .run(FORWARD(cudaStreamAddCallback, stream, function, data, flags));
    if (status == cudaSuccess && shim::settings().on_cpu) function(stream, status, data);
    return status;
}

EXPORT cudaError_t cudaEventCreate(cudaEvent_t *result) {
    return create_event(__func__, result, 0, FORWARD(cudaEventCreate, result));
}

EXPORT cudaError_t cudaEventCreateWithFlags(cudaEvent_t *result, unsigned flags) {
    return create_event(__func__, result, flags, FORWARD(cudaEventCreateWithFlags, result, flags));
}

EXPORT cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return Call(__func__, protocol::DestroyEvent{word(event)})
        .run(FORWARD(cudaEventDestroy, event));
}

EXPORT cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return record_event(__func__, event, stream, FORWARD(cudaEventRecord, event, stream));
}

EXPORT cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream,
                                            unsigned flags) {
    return record_event(__func__, event, stream,
                        FORWARD(cudaEventRecordWithFlags, event, stream, flags));
}

EXPORT cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return Call(__func__, protocol::WaitForEvent{word(event), false})
        .run(FORWARD(cudaEventSynchronize, event));
}

EXPORT cudaError_t cudaEventQuery(cudaEvent_t event) {
    return Call(__func__, protocol::WaitForEvent{word(event), true})
        .run(FORWARD(cudaEventQuery, event));
}

EXPORT cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    protocol::MeasureElapsedTime message{word(start), word(end), milliseconds != nullptr};
    cudaError_t status = Call("cudaEventElapsedTime", message)
                             .run(FORWARD(cudaEventElapsedTime, milliseconds, start, end),
                                  [&] { return shim::ask(message, milliseconds); });
    if (status == cudaSuccess && shim::settings().steady_steps) {
        *milliseconds = shim::STEADY_STEP_NANOSECONDS / 1e6;
    }
    return status;
}

#if CUDART_VERSION >= 12080 && CUDART_VERSION < 13000
EXPORT cudaError_t cudaEventElapsedTime_v2(float *milliseconds, cudaEvent_t start,
                                           cudaEvent_t end) {
    return cudaEventElapsedTime(milliseconds, start, end);
}
#endif

EXPORT cudaError_t cudaGetLastError() {
    cudaError_t seen = last_error(FORWARD(cudaGetLastError));
    shim::own_last_error = cudaSuccess;
    return inspect(__func__, seen);
}

EXPORT cudaError_t cudaPeekAtLastError() {
    return inspect(__func__, last_error(FORWARD(cudaPeekAtLastError)));
}

EXPORT const char *cudaGetErrorString(cudaError_t status) {
    return REAL(cudaGetErrorString)(inspect(__func__, status));
}

EXPORT const char *cudaGetErrorName(cudaError_t status) {
    return REAL(cudaGetErrorName)(inspect(__func__, status));
}

// The one other function that returns something other than a status.
EXPORT cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w,
                                                   cudaChannelFormatKind kind) {
    return {x, y, z, w, kind};
}

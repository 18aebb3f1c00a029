// Streams, events, waiting and errors.
#include "graphs.h"

using shim::Call;
using shim::stream_number;
using shim::word;

namespace {

cudaError_t create_stream(const char *api, cudaStream_t *result, unsigned flags,
                          shim::Work on_gpu) {
    return Call(api, "create_stream")
        .flag("non_blocking", flags & cudaStreamNonBlocking)
        .makes(result)
        .run(on_gpu, ASK(CreateStream{flags}, result));
}

cudaError_t create_event(const char *api, cudaEvent_t *result, unsigned flags, shim::Work on_gpu) {
    return Call(api, "create_event")
        .flag("timed", !(flags & cudaEventDisableTiming))
        .makes(result)
        .run(on_gpu, ASK(CreateEvent{flags}, result));
}

cudaError_t record_event(const char *api, cudaEvent_t event, cudaStream_t stream,
                         shim::Work on_gpu) {
    return Call(api, "record_event").address("event", event).stream(stream).run(on_gpu, [&] {
        if (shim::capture_event(event, stream)) return cudaSuccess;
        return shim::ask(protocol::RecordEvent{word(event), stream_number(stream)});
    });
}

cudaError_t inspect(const char *api, cudaError_t seen) {
    Call(api, "inspect_error").number("seen", seen).answer(cudaSuccess);
    return seen;
}

cudaError_t last_error(shim::Work on_gpu) {
    cudaError_t from_device = shim::settings().on_cpu ? cudaSuccess : on_gpu();
    return from_device != cudaSuccess ? from_device : shim::own_last_error;
}

} // namespace

EXPORT cudaError_t cudaDeviceSynchronize() {
    return Call(__func__, "wait_device").run(FORWARD(cudaDeviceSynchronize), ASK(WaitForDevice{}));
}

EXPORT cudaError_t cudaDeviceReset() {
    shim::forget_allocations();
    return Call(__func__, "reset").run(FORWARD(cudaDeviceReset), ASK(ResetDevice{}));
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
    return Call(__func__, "destroy_stream")
        .stream(stream)
        .run(FORWARD(cudaStreamDestroy, stream), ASK(DestroyStream{stream_number(stream)}));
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
    return Call(__func__).run(FORWARD(cudaStreamGetDevice, stream, result),
                              [&] { return shim::give_if_healthy(result, 0); });
}
#endif

EXPORT cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return Call(__func__, "wait_stream")
        .stream(stream)
        .flag("poll", false)
        .run(FORWARD(cudaStreamSynchronize, stream),
             ASK(WaitForStream{stream_number(stream), false}));
}

EXPORT cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return Call(__func__, "wait_stream")
        .stream(stream)
        .flag("poll", true)
        .run(FORWARD(cudaStreamQuery, stream), ASK(WaitForStream{stream_number(stream), true}));
}

EXPORT cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    return Call(__func__, "order_after_event")
        .address("event", event)
        .stream(stream)
        .run(FORWARD(cudaStreamWaitEvent, stream, event, flags), [&] {
            if (shim::join_capture(stream, event)) return cudaSuccess;
            return shim::ask(protocol::OrderAfterEvent{word(event), stream_number(stream), flags});
        });
}

// The CPU device finishes the stream's work at once, and the function is called from here.
EXPORT cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data) {
    bool is_due = shim::settings().on_cpu && !shim::goes_into_graph(stream);
    cudaError_t status =
        Call(__func__, "callback")
            .stream(stream)
            .run(FORWARD(cudaLaunchHostFunc, stream, function, data), [&] {
                if (!is_due) return shim::keep_host_call({function, data});
                return shim::ask(protocol::WaitForStream{stream_number(stream), false});
            });
    if (status == cudaSuccess && is_due) function(data);
    return status;
}

EXPORT cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t function,
                                         void *data, unsigned flags) {
    cudaError_t status = Call(__func__, "callback")
                             .stream(stream)
                             .run(FORWARD(cudaStreamAddCallback, stream, function, data, flags),
                                  ASK(WaitForStream{stream_number(stream), false}));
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
    return Call(__func__, "destroy_event")
        .address("event", event)
        .run(FORWARD(cudaEventDestroy, event), ASK(DestroyEvent{word(event)}));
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
    return Call(__func__, "wait_event")
        .address("event", event)
        .flag("poll", false)
        .run(FORWARD(cudaEventSynchronize, event), ASK(WaitForEvent{word(event), false}));
}

EXPORT cudaError_t cudaEventQuery(cudaEvent_t event) {
    return Call(__func__, "wait_event")
        .address("event", event)
        .flag("poll", true)
        .run(FORWARD(cudaEventQuery, event), ASK(WaitForEvent{word(event), true}));
}

EXPORT cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    Call call("cudaEventElapsedTime", "elapsed_time");
    cudaError_t status =
        call.address("start", start)
            .address("end", end)
            .run(FORWARD(cudaEventElapsedTime, milliseconds, start, end),
                 ASK(MeasureElapsedTime{word(start), word(end), milliseconds != nullptr},
                     milliseconds));
    if (status == cudaSuccess && shim::settings().is_steady) {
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

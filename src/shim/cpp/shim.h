// The library that student programs link against in place of NVIDIA's runtime. It describes
// each call as a message, and passes it on to the device.
//
// Programs call CUDA from static constructors and destructors, so all state here is made on first
// use and never destroyed.
#pragma once

#include "protocol.h"

#include <cuda_runtime_api.h>

#include <dlfcn.h>
#include <sys/time.h>

#include <cstdint>
#include <mutex>
#include <new>
#include <string>

#define QUOTE(text) #text
// The headers rename some functions, so the name is expanded before it is quoted.
#define REAL(name) reinterpret_cast<decltype(&::name)>(shim::real_symbol(QUOTE(name)))
#define LAMBDA [&]() __attribute__((always_inline))
#define FORWARD(name, ...)                                                                         \
    LAMBDA { return REAL(name)(__VA_ARGS__); }

namespace shim {

// It lies outside the heap, where a program's overrun could turn one of our locks into a deadlock.
template <typename T> T &immortal() {
    alignas(T) static char storage[sizeof(T)];
    static T *value = new (storage) T();
    return *value;
}

template <typename T> INLINE uint64_t word(T *pointer) {
    return reinterpret_cast<uint64_t>(pointer);
}

// Finds the C library's own version of a function that the shim replaces.
template <typename Function> Function *next_definition(const char *name) {
    return reinterpret_cast<Function *>(dlsym(RTLD_NEXT, name));
}

// Refers to a lambda that makes the call on one device. With std::function, the shim would take
// twice as long to compile.
class Work {
  public:
    template <typename Lambda>
    INLINE Work(const Lambda &lambda) : closure(&lambda), call(invoke<Lambda>) {}
    cudaError_t operator()() const { return call(closure); }

  private:
    template <typename Lambda> static cudaError_t invoke(const void *held) {
        return (*static_cast<const Lambda *>(held))();
    }

    const void *closure;
    cudaError_t (*call)(const void *);
};

// What the grader asked for, through the environment.
struct Settings {
    Settings();
    const char *runtime_path;
    uint64_t memory_limit;
    int devices;
    bool on_cpu;
    bool is_timed;
    // Clocks, events and seeds give the same values in every run.
    // How many steps a steady clock takes at each reading. It is 0 if the clocks are real.
    long steady_steps;
    // These are set in a run that shows whether the contents of unwritten memory matter.
    const char *filler;
    const char *filled_sites;
};
inline const Settings &settings() { return immortal<Settings>(); }

// What the shim must do to a run on a GPU. On the CPU device there is nothing, since that does it.
const protocol::Experiments &experiments();

// A function of NVIDIA's runtime.
void *real_symbol(const char *name);

// Set while a call made under `--default-stream per-thread` is in its plain wrapper.
extern thread_local const char *per_thread_name;

// A failure that NVIDIA's runtime never saw, and so cannot return from cudaGetLastError.
extern thread_local cudaError_t own_last_error;

// Ends the run as our failure, not the program's.
[[noreturn]] void fail(const char *reason);

// The device that this thread has selected with cudaSetDevice.
extern thread_local int current_device;
// The threads are numbered from 1, in the order of their first calls.
uint32_t thread_number();
// Waits for the work of every device, and leaves the selection as it was.
void wait_for_every_device();

// The legacy default stream is 0, and each thread's own default stream gets a small number.
uint64_t stream_number(cudaStream_t stream);
// The device that was selected when the stream was created. A default stream is the selected one's.
int device_of_stream(cudaStream_t stream);

const long SECOND = 1000000000;
// How far a steady clock moves between readings. It is uneven, to print as a real time does.
const long STEADY_STEP_NANOSECONDS = 1234567;
// Whether a CUDA call has ended on this thread since it last read a clock.
extern thread_local bool clock_is_news;
// This clock is never steady.
long real_nanoseconds();

// While one of these lives, the program waits for the CPU device, and its timers stand still.
class DeviceWait {
  public:
    DeviceWait();
    ~DeviceWait();

  private:
    const bool is_outermost;
    itimerval alarm = {};
};
// This must come before any fork.
void start_counting_waits();
// The program is being ended. If it is waiting for the CPU device, the run is not checked.
void note_early_end();
// The shim's own `_exit` and `raise`, which are not taken for a watchdog's.
[[noreturn]] void end_process(int status);
int signal_this_thread(int number);

bool should_fail(uint32_t kind);
cudaError_t time_on_gpu(Work work, cudaStream_t stream, float *milliseconds);
void fill_if_chosen(void *allocation, uint64_t bytes, int site);

// These record the program's arrays if the grader asked for them, and otherwise do nothing.
void record_before(uint32_t kind);
void record_allocation(protocol::Space space, void *address, uint64_t bytes, int site);
void record_free(void *address);
void record_copy(const protocol::CopyMemory &copy, int site);
// Says whether this is the call whose arrays are wanted. If so, `record_return` must follow it.
bool record_launch(const char *kernel, void **arguments);
void record_return();

// From now on, each piece of standard output is noted with the site that printed it.
void note_authors();
extern thread_local bool is_printing_for_kernel;

void *page_shared_with_forks();
void note_forks();
// Ends the run as not checked if another of the program's processes has made a CUDA call.
void claim_device();
bool has_device();

// Writes all of these bytes, unless the descriptor is closed. Safe in a signal handler.
void write_fully(int descriptor, const char *bytes, size_t size);
// Writes one line of JSON for the grader. It is a `Note` of run/device/notes.rs.
void emit(const char *line);

// Whether the program's own code or data is at this address. If so, it also gives the offset.
bool is_in_program(uintptr_t address, size_t &offset);

// Records which of the host's arrays one side of a copy is in.
void describe_host_side(int site, bool is_write, uintptr_t address, uint64_t bytes);
// Whether a fault at this address is an overrun of a heap block, in a fenced run.
bool is_fence(uintptr_t address);

// The calling stack's number in the trace.
int current_site();

// While one of these lives, the calls that the shim itself makes on this thread are traced under
// its name. With no name, they are not traced.
class OnBehalfOf {
  public:
    explicit OnBehalfOf(const char *api);
    ~OnBehalfOf();

    const char *const api;

  private:
    const OnBehalfOf *outer;
};

// One CUDA call, described by its message. The CPU device records a message that it handles. Any
// other call is reported with its result, to the CPU device or, on a GPU, to the grader.
class Call {
  public:
    explicit Call(const char *api) : Call(api, protocol::OtherCall{}) {}

    template <typename Message>
    INLINE Call(const char *api, const Message &message, int site = current_site())
        : Call(api, Message::KIND, site) {
        body(message);
    }

    Call &stream(cudaStream_t stream) { return in_stream = stream, *this; }

    // Says where the call puts the address or handle that it makes, so that the trace has it.
    template <typename T> INLINE Call &makes(T **result) {
        made = reinterpret_cast<void **>(result);
        return *this;
    }

    // Makes the call on whichever device the run uses, and records it.
    cudaError_t run(Work on_gpu, Work on_cpu);
    // The same, where the CPU device needs only the message.
    cudaError_t run(Work on_gpu);
    cudaError_t run_on_gpu(Work work);
    // Does work that may send the call's message to the CPU device.
    cudaError_t run_on_cpu(Work work);
    cudaError_t send();

    // Ends the call with this result, unless the CPU device makes it fail.
    cudaError_t answer(cudaError_t status);
    cudaError_t refuse_over_limit();

    const int site;
    const char *const api;
    const uint32_t kind;
    // The name of the kernel that it launches.
    const char *kernel = "";
    bool is_recorded = false;
    // The CPU device wants the call's work left out.
    bool is_skipped = false;
    cudaStream_t in_stream = nullptr;
    // A library's own name and description of its failure, which stand in for the runtime's.
    const char *error_name = nullptr, *error_text = nullptr;

    template <typename... Messages> INLINE bool is_one_of() const {
        return ((kind == Messages::KIND) || ...);
    }

  private:
    Call(const char *api, uint32_t kind, int site);
    cudaError_t record(cudaError_t status);
    void explain(cudaError_t status) const;

    protocol::Writer body;
    void **made = nullptr;
    bool is_over_limit = false, is_injected = false;
    std::optional<uint64_t> nanoseconds;
};

// The call that this thread is making on the CPU device.
extern thread_local Call *current_call;
// Whether any thread is inside a call on a GPU.
bool is_waiting_for_gpu();

// Does a call's work on the CPU device, unless a graph's capture takes it or forbids it.
cudaError_t run_or_capture(Call &call, Work on_cpu);

// Allocate and free the memory of a CUDA array, which is accounted for like any other. A GPU does
// not say where an array is, so there the trace has a made-up address from this one on.
const uint64_t FIRST_ARRAY_ADDRESS = 1ull << 60;
cudaError_t allocate_array(const char *api, void **address, uint64_t bytes, Work on_gpu);
cudaError_t free_array(void *address, Work on_gpu);
// The address that stands for this array in the trace. Any other pointer stands for itself.
void *traced_address(void *array_or_pointer);

// Takes the selected device's memory, which cudaDeviceReset frees, off the account of the limit.
void forget_allocations();

} // namespace shim

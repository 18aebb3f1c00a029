// What the grader does to a run to learn about it: failing a call, timing work, filling new
// memory, and noting or steadying the clocks that the program reads.
#include "shim.h"

#include <sys/time.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace shim {

thread_local bool clock_is_news = false;

bool should_fail(const char *op) {
    static std::atomic<uint64_t> seen{0};
    const char *chosen = settings().failing_op;
    return chosen && !strcmp(chosen, op) && ++seen == settings().failing_nth;
}

// Work is timed one piece at a time, so pieces that could have overlapped are added up.
cudaError_t time_on_gpu(Work work, cudaStream_t stream, float *milliseconds) {
    cudaEvent_t start, end;
    REAL(cudaEventCreate)(&start);
    REAL(cudaEventCreate)(&end);
    REAL(cudaDeviceSynchronize)();
    REAL(cudaEventRecord)(start, stream);
    cudaError_t status = work();
    REAL(cudaEventRecord)(end, stream);
    REAL(cudaEventSynchronize)(end);
    REAL(cudaEventElapsedTime)(milliseconds, start, end);
    REAL(cudaEventDestroy)(start);
    REAL(cudaEventDestroy)(end);
    return status;
}

// The CPU device fills its own memory.
void fill_if_chosen(void *allocation, uint64_t bytes, int site) {
    const char *sites = settings().filled_sites;
    if (settings().on_cpu || !sites) return;
    if (!strstr(sites, (' ' + std::to_string(site) + ' ').c_str())) return;
    uint64_t filler = strtoull(settings().filler, nullptr, 10);
    std::string block;
    while (block.size() < bytes && block.size() < (1 << 20)) {
        block.append(reinterpret_cast<char *>(&filler), sizeof filler);
    }
    // The memory of cudaMallocAsync is ready only when its stream has got that far.
    REAL(cudaDeviceSynchronize)();
    for (uint64_t done = 0; done < bytes; done += block.size()) {
        uint64_t size = bytes - done < block.size() ? bytes - done : block.size();
        char *part = static_cast<char *>(allocation) + done;
        REAL(cudaMemcpy)(part, block.data(), size, cudaMemcpyHostToDevice);
    }
    REAL(cudaDeviceSynchronize)();
}

namespace {

// Runs that are compared must seed themselves alike, so they all start at this second.
const time_t STEADY_START = 1700000000;

// NVIDIA's driver needs the real time, so only a run on the CPU device has steady clocks.
bool has_steady_clocks() { return settings().filler && settings().on_cpu; }

// Each reading is a millisecond after the one before, so that a loop that waits for a time ends.
long steady_milliseconds() {
    static std::atomic<long> readings{0};
    return ++readings;
}

// The driver reads clocks too, but only inside a call or on its own threads.
void note_clock() {
    if (!clock_is_news) return;
    clock_is_news = false;
    Call("clock", "read_clock").answer(cudaSuccess);
    clock_is_news = false;
}

} // namespace
} // namespace shim

EXPORT int clock_gettime(clockid_t which, timespec *result) noexcept {
    static auto next = shim::next_definition<int(clockid_t, timespec *)>("clock_gettime");
    shim::note_clock();
    if (!shim::has_steady_clocks()) return next(which, result);
    long now = shim::steady_milliseconds();
    *result = {shim::STEADY_START + now / 1000, now % 1000 * 1000000};
    return 0;
}

EXPORT clock_t clock() noexcept {
    static auto next = shim::next_definition<clock_t()>("clock");
    shim::note_clock();
    if (!shim::has_steady_clocks()) return next();
    return shim::steady_milliseconds() * (CLOCKS_PER_SEC / 1000);
}

EXPORT time_t time(time_t *result) noexcept {
    static auto next = shim::next_definition<time_t(time_t *)>("time");
    if (!shim::settings().filler) return next(result);
    time_t now = shim::STEADY_START + (shim::steady_milliseconds() >> 16);
    return result ? *result = now : now;
}

// This is how std::random_device gets each of its numbers.
#define RANDOM_DEVICE_VALUE "_ZNSt13random_device9_M_getvalEv"
EXPORT unsigned traced_random_value(void *device) __asm__(RANDOM_DEVICE_VALUE);
unsigned traced_random_value(void *device) {
    static auto next = shim::next_definition<unsigned(void *)>(RANDOM_DEVICE_VALUE);
    static unsigned seed = 1;
    return shim::settings().filler ? rand_r(&seed) * 2654435761u : next(device);
}

// Named through the assembler, because the C library's versions disagree about the prototype.
EXPORT int traced_gettimeofday(timeval *result, void *zone) __asm__("gettimeofday");
int traced_gettimeofday(timeval *result, void *zone) {
    static auto next = shim::next_definition<int(timeval *, void *)>("gettimeofday");
    shim::note_clock();
    if (!shim::has_steady_clocks() || !result) return next(result, zone);
    long now = shim::steady_milliseconds();
    *result = {shim::STEADY_START + now / 1000, now % 1000 * 1000};
    return 0;
}

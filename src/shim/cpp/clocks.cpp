// The clocks and seeds that a program reads. They are noted, and in runs that are compared with
// each other they are steady: they give the same values every time.
#include "shim.h"

#include <sys/time.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace shim {

thread_local bool clock_is_news = false;

namespace {

// Runs that are compared must seed themselves alike, so they all start at this second.
const time_t STEADY_START = 1700000000;

// NVIDIA's driver and libraries need the real time.
bool is_steady_for(void *caller) {
    if (!settings().steady_steps || settings().on_cpu) return settings().steady_steps;
    Dl_info library;
    if (!dladdr(caller, &library) || !library.dli_fname) return false;
    const char *name = strrchr(library.dli_fname, '/');
    return !name || (strncmp(name, "/libcu", 6) && strncmp(name, "/libnv", 6));
}

// Each reading is a step after the one before, so that a loop that waits for a time ends.
long steady_nanoseconds() {
    static std::atomic<long> readings{0};
    return ++readings * settings().steady_steps * STEADY_STEP_NANOSECONDS;
}

// The driver reads clocks too, but only inside a call or on its own threads.
void note_clock() {
    if (!clock_is_news) return;
    clock_is_news = false;
    Call("clock", protocol::ReadClock{}).answer(cudaSuccess);
    clock_is_news = false;
}

int read_real_clock(clockid_t which, timespec *result) {
    static auto next = next_definition<int(clockid_t, timespec *)>("clock_gettime");
    return next(which, result);
}

} // namespace

long real_nanoseconds() {
    timespec now;
    read_real_clock(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

} // namespace shim

#define IS_STEADY shim::is_steady_for(__builtin_return_address(0))

EXPORT int clock_gettime(clockid_t which, timespec *result) noexcept {
    shim::note_clock();
    if (!IS_STEADY) return shim::read_real_clock(which, result);
    long now = shim::steady_nanoseconds();
    *result = {shim::STEADY_START + now / shim::SECOND, now % shim::SECOND};
    return 0;
}

EXPORT clock_t clock() noexcept {
    static auto next = shim::next_definition<clock_t()>("clock");
    shim::note_clock();
    return IS_STEADY ? shim::steady_nanoseconds() / (shim::SECOND / CLOCKS_PER_SEC) : next();
}

// A program that seeds itself twice expects the same second both times, so this clock is slow.
EXPORT time_t time(time_t *result) noexcept {
    static auto next = shim::next_definition<time_t(time_t *)>("time");
    if (!IS_STEADY) return next(result);
    time_t now = shim::STEADY_START + shim::steady_nanoseconds() / (64 * shim::SECOND);
    return result ? *result = now : now;
}

// This is how std::random_device gets each of its numbers.
#define RANDOM_DEVICE_VALUE "_ZNSt13random_device9_M_getvalEv"
EXPORT unsigned traced_random_value(void *device) __asm__(RANDOM_DEVICE_VALUE);
unsigned traced_random_value(void *device) {
    static auto next = shim::next_definition<unsigned(void *)>(RANDOM_DEVICE_VALUE);
    static unsigned seed = 1;
    return shim::settings().steady_steps ? rand_r(&seed) * 2654435761u : next(device);
}

// Named through the assembler, because the C library's versions disagree about the prototype.
EXPORT int traced_gettimeofday(timeval *result, void *zone) __asm__("gettimeofday");
int traced_gettimeofday(timeval *result, void *zone) {
    static auto next = shim::next_definition<int(timeval *, void *)>("gettimeofday");
    shim::note_clock();
    if (!IS_STEADY || !result) return next(result, zone);
    long now = shim::steady_nanoseconds();
    *result = {shim::STEADY_START + now / shim::SECOND, now % shim::SECOND / 1000};
    return 0;
}

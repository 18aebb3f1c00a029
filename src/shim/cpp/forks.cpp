// A program may fork, but the trace and the CPU device can follow only one process's CUDA calls.
#include "shim.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

namespace shim {

namespace {

pid_t first_process, this_process;
// The process that made the first CUDA call, or 0. Forks share the page that holds it.
std::atomic<pid_t> *caller;

} // namespace

void *page_shared_with_forks() {
    void *page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) fail("a page of memory could not be mapped");
    return page;
}

void note_forks() {
    caller = static_cast<std::atomic<pid_t> *>(page_shared_with_forks());
    first_process = this_process = getpid();
    pthread_atfork(nullptr, nullptr, [] { this_process = getpid(); });
}

void claim_device() {
    pid_t earlier = 0;
    if (caller->compare_exchange_strong(earlier, this_process) || earlier == this_process) return;
    emit("{\"unsupported\":\"the program makes CUDA calls in several processes, and cugrade can "
         "follow only one\"}\n");
    end_process(1);
}

bool has_device() {
    if (!caller) return false;
    pid_t claimed = *caller;
    return this_process == (claimed ? claimed : first_process);
}

} // namespace shim

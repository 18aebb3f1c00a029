// Notes for the grader what only this process can see: its call stacks, and where it crashed.
#include "cpu.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

namespace shim {

namespace {

const int MAX_FRAMES = 48;

struct Trace {
    std::recursive_mutex lock;
    // Each site's number plus one, by the bytes of its stack.
    std::map<std::string, int> sites;
};

// Where the program's own code lies. Only its frames can be the student's lines.
struct Image {
    uintptr_t base = 0, end = 0;
    Image() {
        auto first_object = [](dl_phdr_info *object, size_t, void *data) {
            auto *image = static_cast<Image *>(data);
            image->base = object->dlpi_addr;
            for (int i = 0; i < object->dlpi_phnum; i++) {
                const auto &segment = object->dlpi_phdr[i];
                image->end = std::max<uintptr_t>(image->end, segment.p_vaddr + segment.p_memsz);
            }
            return 1;
        };
        dl_iterate_phdr(first_object, this);
    }
};

// Offsets into the program of the instructions on the stack. Safe in a signal handler.
__attribute__((noinline)) int program_frames(uintptr_t *offsets, bool interrupted) {
    void *frames[MAX_FRAMES];
    int depth = backtrace(frames, MAX_FRAMES), kept = 0;
    const Image &image = immortal<Image>();
    // In a handler the frames are this function, the handler, the kernel's return stub, and then
    // the faulting instruction itself. Every other frame is the address after a call.
    for (int i = 0; i < depth; i++) {
        uintptr_t offset = word(frames[i]) - image.base - (interrupted && i == 3 ? 0 : 1);
        if (offset < image.end) offsets[kept++] = offset;
    }
    return kept;
}

void emit_stack(const char *opening, const uintptr_t *offsets, int count, const char *closing) {
    char line[128 + MAX_FRAMES * 24];
    char *end = stpcpy(line, opening);
    for (int i = 0; i < count; i++) end += sprintf(end, i ? ",%zu" : "%zu", size_t(offsets[i]));
    stpcpy(end, closing);
    emit(line);
}

int site_of(const uintptr_t *offsets, int count) {
    Trace &trace = immortal<Trace>();
    std::lock_guard<std::recursive_mutex> hold(trace.lock);
    int &entry = trace.sites[{reinterpret_cast<const char *>(offsets), count * sizeof *offsets}];
    if (!entry) {
        entry = trace.sites.size();
        emit_stack("{\"site\":[", offsets, count, "]}\n");
    }
    return entry - 1;
}

// The main thread's stack starts about here.
uintptr_t stack_top;

void on_fatal_signal(int number, siginfo_t *info, void *) {
    if (number == SIGABRT || number == SIGALRM) note_early_end();
    if (number != SIGTERM) {
        uintptr_t offsets[MAX_FRAMES], address = word(info->si_addr);
        int count = program_frames(offsets, true);
        // The CPU device closes pages to learn of early use. Such a fault is in the program's own
        // data, so never inside the allocator, and this handler may allocate.
        if (number == SIGSEGV && settings().on_cpu && is_device_address(address)) {
            int interrupted_site = std::exchange(message_site, site_of(offsets, count));
            cudaError_t status = ask(protocol::HostPageFault{address});
            message_site = interrupted_site;
            if (status == cudaSuccess) return;
        }
        bool overflow = number == SIGSEGV && stack_top - address < (uintptr_t(1) << 34);
        bool overran = number == SIGSEGV && is_fence(address);
        if (current_call && current_call->is_recorded) emit("\"crashed_in_call\"\n");
        char opening[112];
        sprintf(opening,
                "{\"crash\":{\"address\":%zu,\"stack_overflow\":%s,\"overran_heap\":%s,\"stack\":[",
                size_t(address), overflow ? "true" : "false", overran ? "true" : "false");
        emit_stack(opening, offsets, count, "]}}\n");
    } else if (is_waiting_for_gpu()) {
        emit("\"stopped_in_call\"\n");
    }
    // Keeps an unfinished last line. The process is lost anyway, so the stream's lock is ignored.
    fflush_unlocked(stdout);
    signal(number, SIG_DFL);
    signal_this_thread(number);
}

__attribute__((constructor)) void start() {
    note_forks();
    start_counting_waits();
    fcntl(protocol::NOTES_FD, F_SETFD, FD_CLOEXEC);
    if (!getenv(protocol::ENV_CPU_DEVICE)) fcntl(protocol::CALLS_FD, F_SETFD, FD_CLOEXEC);
    emit("\"started\"\n");
    // Programs that it starts must not be traced as well.
    if (getenv(protocol::ENV_PRELOADED)) unsetenv("LD_PRELOAD");
    // A pipe is fully buffered by default, which would lose what was printed before a kill.
    setvbuf(stdout, nullptr, _IOLBF, 0);
    if (getenv(protocol::ENV_NOTES_AUTHORS)) note_authors();

    // The first backtrace loads the unwinder, which cannot be done in a handler.
    uintptr_t offsets[MAX_FRAMES];
    program_frames(offsets, false);
    stack_top = word(__builtin_frame_address(0));

    static char handler_stack[1 << 18];
    stack_t stack = {handler_stack, 0, sizeof handler_stack};
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = on_fatal_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGALRM, SIGTERM}) {
        sigaction(number, &action, nullptr);
    }
}

} // namespace

void write_fully(int descriptor, const char *bytes, size_t size) {
    int saved_errno = errno;
    while (size > 0) {
        ssize_t written = write(descriptor, bytes, size);
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0) break;
        bytes += written;
        size -= written;
    }
    errno = saved_errno;
}

void emit(const char *line) { write_fully(protocol::NOTES_FD, line, strlen(line)); }

bool is_in_program(uintptr_t address, size_t &offset) {
    const Image &image = immortal<Image>();
    offset = address - image.base;
    return offset < image.end;
}

Settings::Settings() {
    const char *limit = getenv(protocol::ENV_MEMORY_LIMIT);
    runtime_path = getenv(protocol::ENV_RUNTIME);
    memory_limit = limit ? strtoull(limit, nullptr, 10) : UINT64_MAX;
    const char *count = getenv(protocol::ENV_DEVICES);
    devices = count ? atoi(count) : 1;
    on_cpu = getenv(protocol::ENV_CPU_DEVICE);
    is_timed = getenv(protocol::ENV_TIMED);
    const char *steps = getenv(protocol::ENV_STEADY);
    steady_steps = steps ? atol(steps) : 0;
    filler = getenv(protocol::ENV_FILLER);
    filled_sites = getenv(protocol::ENV_FILLED_SITES);
}

void fail(const char *reason) {
    emit(("{\"failed\":\"" + std::string(reason) + "\"}\n").c_str());
    end_process(1);
}

void *real_symbol(const char *name) {
    clock_is_news = false;
    static void *runtime = dlopen(settings().runtime_path, RTLD_LAZY | RTLD_LOCAL);
    bool renamed = per_thread_name &&
                   !strncmp(per_thread_name, name, strlen(per_thread_name) - 5) &&
                   strlen(name) + 5 == strlen(per_thread_name);
    void *symbol = runtime ? dlsym(runtime, renamed ? per_thread_name : name) : nullptr;
    if (!symbol) fail("NVIDIA's CUDA runtime could not be loaded");
    return symbol;
}

int current_site() {
    uintptr_t offsets[MAX_FRAMES];
    return site_of(offsets, program_frames(offsets, false));
}

} // namespace shim

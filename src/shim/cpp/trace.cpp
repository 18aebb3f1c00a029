// Writes the trace, one JSON record to a line, including where the program crashed.
#include "cpu.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

namespace shim {

thread_local const char *per_thread_name = nullptr;
thread_local cudaError_t own_last_error = cudaSuccess;

namespace {

using protocol::TRACE_FD;
const int MAX_FRAMES = 48;

std::atomic<int> calls_in_progress{0};
thread_local const OnBehalfOf *acting_for = nullptr;

struct Trace {
    std::recursive_mutex lock;
    // Each site's number plus one, by the bytes of its stack.
    std::map<std::string, int> sites;
    std::string last_poll;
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

void emit_bytes(const char *line, size_t size) {
    int saved_errno = errno;
    while (size > 0) {
        ssize_t written = write(TRACE_FD, line, size);
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0) break;
        line += written;
        size -= written;
    }
    errno = saved_errno;
}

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
        char opening[112];
        sprintf(opening,
                "{\"crash\":{\"address\":%zu,\"stack_overflow\":%s,\"overran_heap\":%s,\"stack\":[",
                size_t(address), overflow ? "true" : "false", overran ? "true" : "false");
        emit_stack(opening, offsets, count, "]}}\n");
    } else if (calls_in_progress > 0) {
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
    fcntl(TRACE_FD, F_SETFD, FD_CLOEXEC);
    emit("\"started\"\n");
    // Programs that it starts must not be traced as well.
    if (getenv(protocol::ENV_PRELOADED)) unsetenv("LD_PRELOAD");
    // A pipe is fully buffered by default, which would lose what was printed before a kill.
    setvbuf(stdout, nullptr, _IOLBF, 0);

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

void emit(const char *line) { emit_bytes(line, strlen(line)); }

bool is_in_program(uintptr_t address, size_t &offset) {
    const Image &image = immortal<Image>();
    offset = address - image.base;
    return offset < image.end;
}

Settings::Settings() {
    const char *limit = getenv(protocol::ENV_MEMORY_LIMIT);
    runtime_path = getenv(protocol::ENV_RUNTIME);
    memory_limit = limit ? strtoull(limit, nullptr, 10) : UINT64_MAX;
    skip_kernels = getenv(protocol::ENV_SKIP_KERNELS);
    on_cpu = getenv(protocol::ENV_CPU_DEVICE);
    is_timed = getenv(protocol::ENV_TIMED);
    is_steady = getenv(protocol::ENV_STEADY);
    failing_op = getenv(protocol::ENV_FAIL);
    failing_nth = failing_op ? strtoull(getenv(protocol::ENV_FAIL_NTH), nullptr, 10) : 0;
    shrunk_kernels = getenv(protocol::ENV_SHRINK);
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

OnBehalfOf::OnBehalfOf(const char *api) : api(api), outer(std::exchange(acting_for, this)) {}

OnBehalfOf::~OnBehalfOf() { acting_for = outer; }

Call::Call(const char *api, const char *op, int site)
    : site(site), api(acting_for && acting_for->api ? acting_for->api : api), op(op) {
    claim_device();
}

bool Call::is_one_of(const char *ops) const {
    const char *found = ops;
    while ((found = strstr(found + 1, op))) {
        if (found[-1] == ' ' && found[strlen(op)] == ' ') return true;
    }
    return false;
}

Call &Call::field(const char *name, const std::string &json) {
    fields += (fields.empty() ? "\"" : ",\"") + std::string(name) + "\":" + json;
    return *this;
}

Call &Call::number(const char *name, uint64_t value) { return field(name, std::to_string(value)); }

Call &Call::flag(const char *name, bool value) { return field(name, value ? "true" : "false"); }

// Only identifiers come here, so there is nothing to escape.
Call &Call::text(const char *name, const std::string &value) {
    return field(name, '"' + value + '"');
}

Call &Call::dimensions(const char *name, dim3 value) {
    using std::to_string;
    return field(name, '[' + to_string(value.x) + ',' + to_string(value.y) + ',' +
                           to_string(value.z) + ']');
}

uint64_t stream_number(cudaStream_t stream) {
    static std::atomic<uint64_t> threads{0};
    thread_local uint64_t own_stream = ++threads;
    if (stream == cudaStreamPerThread || (!stream && per_thread_name)) return own_stream;
    return stream == cudaStreamLegacy ? 0 : word(stream);
}

Call &Call::stream(cudaStream_t stream) {
    in_stream = stream;
    return number("stream", stream_number(stream));
}

cudaError_t Call::run(Work on_gpu, Work on_cpu) {
    if (!(acting_for && !acting_for->api) && should_fail(op)) {
        if (made) *made = nullptr;
        own_last_error = made ? cudaErrorMemoryAllocation : cudaErrorInvalidValue;
        return record(own_last_error, ",\"injected\":true");
    }
    if (!settings().on_cpu) return run_on_gpu(on_gpu);
    message_site = site;
    cudaError_t status = run_or_capture(*this, on_cpu);
    return status == cudaErrorNotReady ? record(status) : answer(status);
}

cudaError_t Call::run_on_gpu(Work work) {
    static std::atomic<int> open_captures{0};
    calls_in_progress++;
    float milliseconds = 0;
    bool is_work = is_one_of(" launch launch_graph library_call copy ");
    // Work that is being captured does not run yet, and a wait for it would spoil the capture.
    bool is_timed = settings().is_timed && is_work && open_captures == 0;
    cudaError_t status = is_timed ? time_on_gpu(work, in_stream, &milliseconds) : work();
    calls_in_progress--;
    if (status == cudaSuccess && !strcmp(op, "begin_capture")) open_captures++;
    if (open_captures > 0 && !strcmp(op, "end_capture")) open_captures--;
    // As whole nanoseconds, since the program may have set a locale with a decimal comma.
    std::string time = ",\"milliseconds\":" + std::to_string(uint64_t(milliseconds * 1e6)) + "e-6";
    return record(status, is_timed ? time.c_str() : "");
}

cudaError_t Call::answer(cudaError_t status) {
    if (status != cudaSuccess && !error_name) own_last_error = status;
    return record(status);
}

cudaError_t Call::refuse_over_limit() {
    own_last_error = cudaErrorMemoryAllocation;
    return record(own_last_error, ",\"over_limit\":true");
}

cudaError_t Call::record(cudaError_t status, const char *extra) {
    if (acting_for && !acting_for->api) return status;
    using std::to_string;
    std::string line = "{\"call\":{\"api\":\"" + std::string(api) +
                       "\",\"site\":" + to_string(site) + ",\"op\":{\"" + op + "\":{" + fields +
                       "}}" + extra;
    if (status != cudaSuccess) {
        line += ",\"status\":" + to_string(status) + ",\"error\":[\"" +
                (error_name ? error_name : REAL(cudaGetErrorName)(status)) + "\",\"";
        const char *text = error_name ? error_text : REAL(cudaGetErrorString)(status);
        for (const char *letter = text; *letter; letter++) {
            line += *letter == '"' ? '\'' : *letter;
        }
        line += "\"]";
    } else if (made) {
        line += ",\"value\":" + to_string(word(*made));
    }
    line += "}}\n";

    clock_is_news = true;
    Trace &trace = immortal<Trace>();
    std::lock_guard<std::recursive_mutex> hold(trace.lock);
    // A polling loop would fill the trace with the same line.
    if (status == cudaErrorNotReady && line == trace.last_poll) return status;
    if (status == cudaErrorNotReady) trace.last_poll = line;
    emit_bytes(line.data(), line.size());
    return status;
}

long pass_through(const char *name, WORDS(long)) {
    auto forward = [&] { return reinterpret_cast<Words>(real_symbol(name))(WORDS()); };
    auto refuse = [&] { return refuse_unsupported('`' + std::string(name) + '`'); };
    // The compiler's own helpers do not return a status.
    if (!strncmp(name, "__", 2)) return settings().on_cpu ? long(refuse()) : forward();
    return Call(name).run([&] { return static_cast<cudaError_t>(forward()); }, refuse);
}

long per_thread(const char *name, const char *plain_name, WORDS(long)) {
    per_thread_name = name;
    long result = reinterpret_cast<Words>(dlsym(RTLD_DEFAULT, plain_name))(WORDS());
    per_thread_name = nullptr;
    return result;
}

} // namespace shim

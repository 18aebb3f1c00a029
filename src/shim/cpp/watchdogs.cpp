// Some courses' code ends a program that takes too long. The CPU device is far slower than a GPU,
// so the time that a program waits for it must not count.
//
// Sleeps and alarms stand still meanwhile. A watchdog that keeps its time in another way still
// fires, and then the run is not checked.
#include "shim.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <ctime>

namespace shim {

namespace {

// No watchdog is as impatient as this, so a program that has waited less ended for its own reasons.
const long MIN_WATCHDOG_NANOSECONDS = SECOND / 20;

// The nanoseconds that the program has waited for the device. During a wait, it holds that sum less
// the time at which the wait began, which is negative. One word can be read without a lock.
std::atomic<long> &waits() {
    static auto *word = static_cast<std::atomic<long> *>(page_shared_with_forks());
    return *word;
}

long nanoseconds_waited() {
    long stored = waits();
    return stored < 0 ? stored + real_nanoseconds() : stored;
}

int sleep_while_host_runs(const timespec *wanted, timespec *left) {
    static auto next = next_definition<int(const timespec *, timespec *)>("nanosleep");
    timespec owed;
    for (;; wanted = &owed) {
        long before = nanoseconds_waited();
        if (next(wanted, left)) return -1;
        long lost = nanoseconds_waited() - before;
        if (lost < SECOND / 1000) return 0;
        if (lost / SECOND > wanted->tv_sec || lost > wanted->tv_sec * SECOND + wanted->tv_nsec) {
            owed = *wanted;
        } else {
            owed = {lost / SECOND, lost % SECOND};
        }
    }
}

// The grader takes any other signal that stops a program for the machine's.
void note_signal(int number) {
    if (!number) return;
    char line[32];
    sprintf(line, "{\"sent_signal\":%d}\n", number);
    emit(line);
    for (int fatal : {SIGKILL, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGABRT, SIGALRM}) {
        if (number == fatal) note_early_end();
    }
}

} // namespace

void start_counting_waits() { waits(); }

DeviceWait::DeviceWait() : is_outermost(waits() >= 0) {
    if (!is_outermost) return;
    const itimerval stopped = {};
    setitimer(ITIMER_REAL, &stopped, &alarm);
    waits() -= real_nanoseconds();
}

DeviceWait::~DeviceWait() {
    if (!is_outermost) return;
    waits() += real_nanoseconds();
    if (alarm.it_value.tv_sec || alarm.it_value.tv_usec) setitimer(ITIMER_REAL, &alarm, nullptr);
}

void note_early_end() {
    if (waits() >= 0 || nanoseconds_waited() < MIN_WATCHDOG_NANOSECONDS) return;
    emit("{\"failed\":\"the program's own watchdog ended it while it waited for the CPU device, "
         "which is far slower than a GPU; use a GPU, or take the watchdog out\"}\n");
}

void end_process(int status) {
    for (;;) syscall(SYS_exit_group, status);
}

} // namespace shim

EXPORT int nanosleep(const timespec *wanted, timespec *left) {
    return shim::sleep_while_host_runs(wanted, left);
}

EXPORT int usleep(useconds_t microseconds) {
    timespec wanted = {microseconds / 1000000, microseconds % 1000000 * 1000};
    return shim::sleep_while_host_runs(&wanted, nullptr);
}

EXPORT unsigned sleep(unsigned seconds) {
    timespec wanted = {seconds, 0}, left = {};
    return shim::sleep_while_host_runs(&wanted, &left) ? left.tv_sec : 0;
}

EXPORT int kill(pid_t process, int number) noexcept {
    shim::note_signal(number);
    return syscall(SYS_kill, process, number);
}

EXPORT int killpg(pid_t group, int number) noexcept { return kill(-group, number); }

EXPORT int raise(int number) noexcept {
    shim::note_signal(number);
    return shim::signal_this_thread(number);
}

int shim::signal_this_thread(int number) {
    return syscall(SYS_tgkill, getpid(), syscall(SYS_gettid), number);
}

EXPORT void _exit(int status) {
    if (shim::has_device()) shim::note_early_end();
    shim::end_process(status);
}

EXPORT void _Exit(int status) noexcept { _exit(status); }

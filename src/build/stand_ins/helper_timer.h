// A stand-in for the header of this name in NVIDIA's samples. Times are in milliseconds.
#pragma once
#include <stddef.h>
#include <sys/time.h>

#ifdef __cplusplus
#include <ctime>

class StopWatchInterface {
    double started, total;
    int laps;
    bool is_running;

    static double now() {
        timeval time;
        gettimeofday(&time, NULL);
        return time.tv_sec * 1e3 + time.tv_usec * 1e-3;
    }

  public:
    StopWatchInterface() : started(0), total(0), laps(0), is_running(false) {}
    void start() { started = now(), is_running = true; }
    void stop() { total = getTime(), is_running = false, laps++; }
    void reset() { started = is_running ? now() : 0, total = 0, laps = 0; }
    float getTime() { return total + (is_running ? now() - started : 0); }
    float getAverageTime() { return laps ? total / laps : 0; }
};
typedef StopWatchInterface StopWatchLinux;

inline bool sdkCreateTimer(StopWatchInterface **timer) {
    *timer = new StopWatchInterface;
    return true;
}
inline bool sdkDeleteTimer(StopWatchInterface **timer) {
    delete *timer;
    *timer = NULL;
    return true;
}
inline bool sdkStartTimer(StopWatchInterface **timer) {
    if (*timer) (*timer)->start();
    return true;
}
inline bool sdkStopTimer(StopWatchInterface **timer) {
    if (*timer) (*timer)->stop();
    return true;
}
inline bool sdkResetTimer(StopWatchInterface **timer) {
    if (*timer) (*timer)->reset();
    return true;
}
inline float sdkGetTimerValue(StopWatchInterface **timer) {
    return *timer ? (*timer)->getTime() : 0;
}
inline float sdkGetAverageTimerValue(StopWatchInterface **timer) {
    return *timer ? (*timer)->getAverageTime() : 0;
}
#endif

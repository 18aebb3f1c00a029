// The calls that GCC makes for OpenACC's directives. The program runs on the host, and these work
// out what it would move to a GPU. OpenACC's profiling interface names no arrays on the host.
#include "shim.h"

#include <map>
#include <vector>

namespace openacc {
namespace {

// Anything smaller is taken to be a scalar.
const size_t MIN_ARRAY_BYTES = 64;

// What one construct's clauses name.
struct Clauses {
    size_t count;
    char **starts;
    const size_t *sizes;
    const unsigned short *kinds;
};

struct Holding {
    std::recursive_mutex lock;
    // The size of each array that would be on the GPU, by its start.
    std::map<void *, uint64_t> arrays;
    // The arrays that the open data regions brought there. A null pointer starts each region.
    std::vector<uint64_t> opened;
};

Holding &holding() { return shim::immortal<Holding>(); }

bool is_held(char *address) {
    auto after = holding().arrays.upper_bound(address);
    return after != holding().arrays.begin() && address < (char *)(--after)->first + after->second;
}

// GCC passes a pointer that no clause gives a length as it passes a scalar.
bool points_at_absent_array(const Clauses &clauses, size_t i) {
    const unsigned COPIED_IN = 1, WAYS = 3, IF_PRESENT = 6;
    unsigned kind = clauses.kinds[i] & 0x7f;
    bool is_scalar = (kind <= WAYS && (kind & COPIED_IN)) || kind == IF_PRESENT;
    if (!is_scalar || clauses.sizes[i] != sizeof(char *) || !clauses.starts[i]) return false;
    char *value = *reinterpret_cast<char **>(clauses.starts[i]);
    uint64_t bits = shim::word(value);
    return bits >> 32 && !(bits >> 48) && bits % 4 == 0 && !is_held(value);
}

enum class Effect { Computes, OpensRegion, Enters, Exits, Updates };

// Says whether the construct is to run.
bool note(const char *construct, Effect effect, Clauses clauses) {
    const unsigned COPIED_OUT = 2;
    std::lock_guard<std::recursive_mutex> hold(holding().lock);
    if (effect == Effect::OpensRegion) holding().opened.push_back(0);
    uint64_t moved_bytes = 0;
    bool lacks_array = false;
    for (size_t i = 0; i < clauses.count; i++) {
        char *start = clauses.starts[i];
        lacks_array |= effect == Effect::Computes && points_at_absent_array(clauses, i);
        if (clauses.sizes[i] < MIN_ARRAY_BYTES) continue;
        if (effect == Effect::Exits) holding().arrays.erase(start);
        if (effect == Effect::Exits && (clauses.kinds[i] & 0x7f) != COPIED_OUT) continue;
        if (effect != Effect::Updates && is_held(start)) continue;
        moved_bytes += clauses.sizes[i];
        if (effect == Effect::OpensRegion) holding().opened.push_back(shim::word(start));
        if (effect == Effect::OpensRegion || effect == Effect::Enters) {
            holding().arrays[start] = clauses.sizes[i];
        }
    }
    shim::Call call(construct,
                    protocol::Offload{effect == Effect::Computes, moved_bytes, lacks_array});
    call.answer(cudaSuccess);
    return !call.is_skipped && !shim::experiments().skips_kernels;
}

long pass_on(const char *name, WORDS(long)) {
    return shim::next_definition<long(WORDS(long))>(name)(WORDS());
}

Clauses clauses_of(long count, long starts, long sizes, long kinds) {
    return {size_t(count), (char **)starts, (size_t *)sizes, (unsigned short *)kinds};
}

} // namespace

EXPORT void GOACC_parallel_keyed(WORDS(long)) {
    if (note("acc parallel", Effect::Computes, clauses_of(c, d, e, f))) pass_on(__func__, WORDS());
}

#define DATA_CONSTRUCT(name, construct, effect)                                                    \
    EXPORT void name(WORDS(long)) {                                                                \
        note(construct, Effect::effect, clauses_of(b, c, d, e));                                   \
        pass_on(#name, WORDS());                                                                   \
    }
DATA_CONSTRUCT(GOACC_data_start, "acc data", OpensRegion)
DATA_CONSTRUCT(GOACC_enter_data, "acc enter data", Enters)
DATA_CONSTRUCT(GOACC_exit_data, "acc exit data", Exits)
DATA_CONSTRUCT(GOACC_update, "acc update", Updates)
// Before GCC 12, one function did both. Taking every call for an entry can only excuse a program.
DATA_CONSTRUCT(GOACC_enter_exit_data, "acc enter data", Enters)

EXPORT void GOACC_data_end(WORDS(long)) {
    std::lock_guard<std::recursive_mutex> hold(holding().lock);
    for (auto &opened = holding().opened; !opened.empty();) {
        uint64_t start = opened.back();
        opened.pop_back();
        if (!start) break;
        holding().arrays.erase(reinterpret_cast<void *>(start));
    }
    pass_on(__func__, WORDS());
}

} // namespace openacc

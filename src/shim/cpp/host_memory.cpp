// Finds the host array that a copy uses, so that the grader can tell whether the copy fits in it.
// In a fenced run, it also puts a closed page after each block of the heap.
#include "cpu.h"

#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace shim {
namespace {

// The live blocks of the heap, or most of them. One that finds no place is not checked.
const size_t PLACES = 1 << 13, PLACES_TRIED = 4;
const uintptr_t CLAIMED = 1;
struct Block {
    uintptr_t start;
    size_t bytes;
} blocks[PLACES];

// Searching is slow, so only a run's first copies are checked.
int copies_to_check = 4000;

INLINE Block &place(uintptr_t start, size_t attempt) {
    return blocks[((start * 0x9e3779b97f4a7c15 >> 40) + attempt) % PLACES];
}

INLINE bool replace(Block &block, uintptr_t from, uintptr_t to) {
    return __atomic_load_n(&block.start, __ATOMIC_RELAXED) == from &&
           __sync_bool_compare_and_swap(&block.start, from, to);
}

void *remember(void *start, size_t bytes) {
    for (size_t attempt = 0; start && attempt < PLACES_TRIED; attempt++) {
        Block &block = place(word(start), attempt);
        if (!replace(block, 0, CLAIMED)) continue;
        block.bytes = bytes;
        __atomic_store_n(&block.start, word(start), __ATOMIC_RELEASE);
        break;
    }
    return start;
}

void forget(void *start) {
    for (size_t attempt = 0; start && attempt < PLACES_TRIED; attempt++) {
        if (replace(place(word(start), attempt), word(start), 0)) break;
    }
}

bool find_room(const Block &block, uintptr_t address, size_t &room) {
    uintptr_t start = __atomic_load_n(&block.start, __ATOMIC_ACQUIRE);
    size_t bytes = block.bytes;
    room = bytes - (address - start);
    return start > CLAIMED && address - start < bytes &&
           start == __atomic_load_n(&block.start, __ATOMIC_ACQUIRE);
}

bool find_in_heap(uintptr_t address, size_t &room) {
    size_t first = &place(address, 0) - blocks;
    for (size_t next = 0; next < PLACES; next++) {
        const Block &block = blocks[(first + next) % PLACES];
        if (block.start && find_room(block, address, room)) return true;
    }
    return false;
}

struct FrameSearch {
    uintptr_t address, code = 0, base = 0;
};

// The unwinder gives each frame's lowest address, which is the base of the frame that it called.
_Unwind_Reason_Code visit_frame(_Unwind_Context *frame, void *data) {
    auto &search = *static_cast<FrameSearch *>(data);
    if (search.address < _Unwind_GetCFA(frame)) {
        search.base = _Unwind_GetCFA(frame);
        return _URC_END_OF_STACK;
    }
    search.code = _Unwind_GetIP(frame) - 1;
    return _URC_NO_REASON;
}

const size_t FENCED_BYTES = size_t(1) << 36;
char *fenced_start;

INLINE bool is_fenced(const void *address) {
    return fenced_start && word(address) - word(fenced_start) < FENCED_BYTES;
}

// Each block takes two of the mappings that a process may have, so later ones are not fenced.
void *allocate_fenced(size_t bytes) {
    static size_t used = 0;
    static int blocks_left = 16000;
    if (!fenced_start || bytes > FENCED_BYTES || __sync_fetch_and_sub(&blocks_left, 1) <= 0) {
        return nullptr;
    }
    size_t page = getpagesize(), size = (bytes + 7) / 8 * 8;
    size_t open = (sizeof bytes + size + page - 1) / page * page;
    size_t offset = __sync_fetch_and_add(&used, open + page);
    if (offset + open >= FENCED_BYTES) return nullptr;
    if (mprotect(fenced_start + offset, open, PROT_READ | PROT_WRITE)) return nullptr;
    size_t *block = reinterpret_cast<size_t *>(fenced_start + offset + open - size);
    block[-1] = bytes;
    return block;
}

__attribute__((constructor)) void prepare_fences() {
    if (!getenv(protocol::ENV_FENCED)) return;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *start = mmap(nullptr, FENCED_BYTES, PROT_NONE, flags, -1, 0);
    if (start != MAP_FAILED) fenced_start = static_cast<char *>(start);
}

struct Allocator {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
} next;

// dlsym may itself allocate, and copes with getting nothing.
bool find_allocator() {
    static bool has_started = false;
    if (has_started) return false;
    has_started = true;
    next.malloc = next_definition<void *(size_t)>("malloc");
    next.calloc = next_definition<void *(size_t, size_t)>("calloc");
    next.realloc = next_definition<void *(void *, size_t)>("realloc");
    next.free = next_definition<void(void *)>("free");
    return true;
}

INLINE bool has_allocator() { return next.free || find_allocator(); }

} // namespace

bool is_fence(uintptr_t address) { return is_fenced(reinterpret_cast<void *>(address)); }

void describe_host_side(int site, bool is_write, uintptr_t address, uint64_t bytes) {
    if (bytes < 2 || is_device_address(address) || copies_to_check <= 0) return;
    copies_to_check--;
    char object[96], line[256];
    size_t room, offset;
    FrameSearch frame{address};
    if (is_in_program(address, offset)) {
        sprintf(object, "\"static\":{\"offset\":%zu}", offset);
    } else if (address - word(&frame) < (64 << 20) &&
               (_Unwind_Backtrace(visit_frame, &frame), frame.base) &&
               is_in_program(frame.code, offset)) {
        sprintf(object, "\"stack\":{\"code\":%zu,\"below_base\":%zu}", offset,
                size_t(frame.base - address));
    } else if (find_in_heap(address, room) && room < bytes) {
        sprintf(object, "\"heap\":{\"room\":%zu}", room);
    } else {
        return;
    }
    sprintf(line, "{\"host_copy\":{\"site\":%d,\"is_write\":%s,\"bytes\":%zu,\"object\":{%s}}}\n",
            site, is_write ? "true" : "false", size_t(bytes), object);
    emit(line);
}

} // namespace shim

EXPORT void *malloc(size_t bytes) noexcept {
    if (void *fenced = shim::allocate_fenced(bytes)) return fenced;
    return shim::has_allocator() ? shim::remember(shim::next.malloc(bytes), bytes) : nullptr;
}

EXPORT void *calloc(size_t count, size_t each) noexcept {
    size_t bytes;
    if (__builtin_mul_overflow(count, each, &bytes)) return nullptr;
    if (void *fenced = shim::allocate_fenced(bytes)) return fenced;
    return shim::has_allocator() ? shim::remember(shim::next.calloc(count, each), bytes) : nullptr;
}

EXPORT void *realloc(void *old, size_t bytes) noexcept {
    if (shim::is_fenced(old)) {
        size_t old_bytes = static_cast<size_t *>(old)[-1];
        void *made = malloc(bytes);
        return made ? memcpy(made, old, old_bytes < bytes ? old_bytes : bytes) : made;
    }
    shim::forget(old);
    return shim::has_allocator() ? shim::remember(shim::next.realloc(old, bytes), bytes) : nullptr;
}

EXPORT void free(void *block) noexcept {
    if (shim::is_fenced(block) || !shim::has_allocator()) return;
    shim::forget(block);
    shim::next.free(block);
}

// What the stand-ins for cuBLAS, cuFFT and cuRAND share. They are written without those libraries'
// headers, which a toolkit may lack. Enumerations and handles are therefore plain numbers here.
#pragma once

#include "graphs.h"

#include <initializer_list>

// Enough words for any function of these libraries whose arguments are all integers or pointers.
#define MORE_WORDS(X) WORDS(X), X s, X t, X u, X v, X w, X x

namespace shim {

using MoreWords = long (*)(MORE_WORDS(long));

struct LibraryError {
    int status;
    const char *name, *text;
};

struct Library {
    const char *file;
    // What its functions return for a bad argument, and when the GPU has failed.
    int invalid, failed;
    // This ends with the entry for any other status.
    const LibraryError *errors;

    // One of the real library's functions.
    void *symbol(const char *name) const;
    const LibraryError &error(int status) const;
};

// The stream and the modes that a program has given to a handle, plan or generator.
struct HandleState {
    cudaStream_t stream;
    int pointer_mode, math_mode;
    // Each library keeps what else it needs here.
    const void *details;
};

// Gives null for a handle that it does not know, unless that is to be added.
HandleState *state_of(const Library &library, uint64_t handle, bool adds = false);
void forget_handle(const Library &library, uint64_t handle);

// Destroying a handle frees memory, and so waits for the GPU.
void wait_as(const char *api);

// One function's work for the GPU: describe it, then run it.
struct LibraryWork {
    LibraryWork(const Library &library, const char *function, const HandleState *state);

    protocol::LibraryOperand &operand(unsigned argument, const void *address,
                                      protocol::Element element,
                                      std::initializer_list<protocol::Axis> axes);
    void refuse(int status) { refusal = refusal ? refusal : status; }

    // `on_gpu` returns the library's status. `prepare` is done only if the CPU device will run it.
    int run(
        Work on_gpu, Work prepare = [] { return cudaSuccess; });

    const Library &library;
    const HandleState *state;
    protocol::CallLibrary message;
    // The status that the real library gives for these arguments.
    int refusal = 0;
    // There is nothing to do, as for a size of 0.
    bool is_empty = false;
    // Where a result for the host goes.
    void *result = nullptr;
    size_t result_bytes = 0;
};

} // namespace shim

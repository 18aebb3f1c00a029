#include "libraries.h"

#include <cstring>
#include <map>

namespace shim {
namespace {

struct Handles {
    std::recursive_mutex lock;
    // Each state, by its handle added to its library's address.
    std::map<void *, uint64_t> states;
};

uint64_t &entry_of(const Library &library, uint64_t handle) {
    Handles &handles = immortal<Handles>();
    std::lock_guard<std::recursive_mutex> hold(handles.lock);
    return handles.states[reinterpret_cast<void *>((word(&library) << 24) + handle)];
}

} // namespace

void *Library::symbol(const char *name) const {
    void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    void *found = library ? dlsym(library, name) : nullptr;
    if (!found) fail(("NVIDIA's " + std::string(file) + " could not be loaded").c_str());
    return found;
}

const LibraryError &Library::error(int status) const {
    const LibraryError *entry = errors;
    while (entry->status >= 0 && entry->status != status) entry++;
    return *entry;
}

HandleState *state_of(const Library &library, uint64_t handle, bool adds) {
    uint64_t &entry = entry_of(library, handle);
    if (adds && !entry) entry = word(new HandleState{});
    return reinterpret_cast<HandleState *>(entry);
}

void forget_handle(const Library &library, uint64_t handle) { entry_of(library, handle) = 0; }

void wait_as(const char *api) {
    OnBehalfOf named(api);
    cudaDeviceSynchronize();
}

LibraryWork::LibraryWork(const Library &library, const char *function, const HandleState *state)
    : library(library), state(state), message{function, {}, {}, 0, {}} {
    // The headers add this to the names that programs write.
    message.function.resize(std::min(message.function.size(), message.function.find("_v2")));
}

protocol::LibraryOperand &LibraryWork::operand(unsigned argument, const void *address,
                                               protocol::Element element,
                                               std::initializer_list<protocol::Axis> axes) {
    message.operands.push_back({argument, word(address), false, {}, element, false, axes, {}});
    return message.operands.back();
}

int LibraryWork::run(Work on_gpu, Work prepare) {
    cudaStream_t stream = state ? state->stream : nullptr;
    message.stream = stream_number(stream);
    Call call(message.function.c_str(), message);
    call.stream(stream);
    if (result && (is_empty || experiments().skips_kernels)) memset(result, 0, result_bytes);
    if (experiments().skips_kernels) return call.answer(cudaSuccess);
    int status = 0;
    // The trace has one of the runtime's errors, with the library's own words for it.
    auto traced = [&](int given) {
        status = given;
        call.error_name = library.error(status).name;
        call.error_text = library.error(status).text;
        return status ? cudaErrorInvalidValue : cudaSuccess;
    };
    auto on_cpu = [&] {
        if (refusal || is_empty) return traced(refusal);
        if (node_being_made && (result || message.routine == protocol::Routine::Deliver)) {
            return refuse_unsupported('`' + message.function + "` in a graph");
        }
        uint64_t bits = 0;
        cudaError_t error = prepare();
        if (!error) error = result ? ask(message, bits) : submit(message);
        if (result && !error) memcpy(result, &bits, result_bytes);
        return error == cudaErrorInvalidValue ? traced(refusal ? refusal : library.invalid) : error;
    };
    cudaError_t error = call.run([&] { return traced(on_gpu()); }, on_cpu);
    return error && !status ? library.failed : status;
}

} // namespace shim

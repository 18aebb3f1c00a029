// CUDA arrays, textures and surfaces. On the CPU device an array is an ordinary allocation whose
// rows have no padding.
#include "textures.h"

#include <algorithm>
#include <cstring>
#include <map>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

using shim::Call;
using shim::word;

namespace {

struct Array {
    cudaChannelFormatDesc format;
    cudaExtent extent;
    unsigned flags;
    void *address;
    bool is_freed;

    size_t texel_bytes() const { return (format.x + format.y + format.z + format.w) / 8; }
    size_t row_bytes() const { return extent.width * texel_bytes(); }
    size_t rows() const { return std::max<size_t>(extent.height, 1); }
    size_t planes() const { return std::max<size_t>(extent.depth, 1); }
};

struct Arrays {
    std::recursive_mutex lock;
    // By their handles.
    std::map<void *, uint64_t> made;
    uint64_t next_address = shim::FIRST_ARRAY_ADDRESS;
};

Array *find_array(const void *handle, bool even_if_freed = false) {
    Arrays &arrays = shim::immortal<Arrays>();
    std::lock_guard<std::recursive_mutex> hold(arrays.lock);
    auto found = arrays.made.find(const_cast<void *>(handle));
    Array *array = found == arrays.made.end() ? nullptr : reinterpret_cast<Array *>(found->second);
    return array && (even_if_freed || !array->is_freed) ? array : nullptr;
}

// The number of a format's channels, or 0 if no texture can have it.
unsigned channels_of(const cudaChannelFormatDesc &format) {
    bool is_float = format.f == cudaChannelFormatKindFloat;
    bool is_integer =
        format.f == cudaChannelFormatKindSigned || format.f == cudaChannelFormatKindUnsigned;
    int bits = format.x;
    if (!(is_float || is_integer) || !(bits == 32 || bits == 16 || (bits == 8 && is_integer)))
        return 0;
    if (format.z == bits && format.w == bits) return format.y == bits ? 4 : 0;
    if (format.z || format.w) return 0;
    return format.y == bits ? 2 : format.y == 0;
}

cudaError_t check_array(const Array &array) {
    if (array.flags & ~(cudaArrayLayered | cudaArraySurfaceLoadStore | cudaArrayTextureGather)) {
        return shim::refuse_unsupported("cube maps and sparse arrays");
    }
    if (array.format.f > cudaChannelFormatKindNone)
        return shim::refuse_unsupported("this channel format");
    if (!channels_of(array.format)) return cudaErrorInvalidChannelDescriptor;
    auto [width, height, depth] = array.extent;
    bool has_layers = array.flags & cudaArrayLayered;
    bool is_whole = width > 0 && (has_layers ? depth > 0 : depth == 0 || height > 0);
    bool fits = depth == 0 ? width <= 1 << 17 && height <= 1 << 16
                           : std::max({width, height, depth}) <= (has_layers ? 1u << 15 : 1u << 14);
    return is_whole && fits ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t make_array(const char *api, cudaArray_t *result, const cudaChannelFormatDesc *format,
                       cudaExtent extent, unsigned flags, shim::Work on_gpu) {
    if (!result || !format) return Call(api).answer(cudaErrorInvalidValue);
    auto &array = *new Array{*format, extent, flags, nullptr, false};
    bool on_cpu = shim::settings().on_cpu;
    if (cudaError_t status = on_cpu ? check_array(array) : cudaSuccess)
        return Call(api).answer(status);
    Arrays &arrays = shim::immortal<Arrays>();
    uint64_t bytes = array.row_bytes() * array.rows() * array.planes();
    cudaError_t status = shim::allocate_array(api, &array.address, bytes, [&] {
        array.address = reinterpret_cast<void *>(arrays.next_address += 1ull << 40);
        return on_gpu();
    });
    if (status != cudaSuccess) return status;
    if (on_cpu) *result = reinterpret_cast<cudaArray_t>(&array);
    std::lock_guard<std::recursive_mutex> hold(arrays.lock);
    arrays.made[*result] = word(&array);
    return status;
}

// One side of a copy: an array with a place in it whose x is in bytes, or else ordinary rows.
struct CopySide {
    bool is_array;
    const void *pointer;
    size_t pitch, x, y;
};

CopySide in_array(const void *array, size_t x, size_t y) { return {true, array, 0, x, y}; }
CopySide in_rows(const void *start, size_t pitch = 0) { return {false, start, pitch, 0, 0}; }

// Turns an array's side into rows. Without a height, the bytes run on from one row to the next.
cudaError_t resolve_side(CopySide &side, size_t width, const size_t *height) {
    if (!side.is_array) return cudaSuccess;
    const Array *array = find_array(side.pointer);
    if (!array) return cudaErrorInvalidResourceHandle;
    size_t pitch = array->row_bytes(), offset = side.y * pitch + side.x;
    bool fits = height ? side.x + width <= pitch && side.y + *height <= array->rows()
                       : offset + width <= pitch * array->rows();
    side.pointer = static_cast<char *>(array->address) + offset;
    side.pitch = pitch;
    return fits ? cudaSuccess : cudaErrorInvalidValue;
}

// The stream is null for a copy that blocks. A GPU's trace has such a copy by its name alone.
cudaError_t copy_array(const char *api, CopySide to, CopySide from, size_t width,
                       const size_t *height, cudaMemcpyKind kind, const cudaStream_t *stream,
                       shim::Work on_gpu) {
    if (!shim::settings().on_cpu) return Call(api).run_on_gpu(on_gpu);
    bool is_backwards = kind == cudaMemcpyHostToHost ||
                        (to.is_array && kind == cudaMemcpyDeviceToHost) ||
                        (from.is_array && kind == cudaMemcpyHostToDevice);
    cudaError_t status = is_backwards ? cudaErrorInvalidMemcpyDirection : cudaSuccess;
    if (!status) status = resolve_side(to, width, height);
    if (!status) status = resolve_side(from, width, height);
    if (status) return Call(api).answer(status);
    shim::OnBehalfOf named(api);
    void *start = const_cast<void *>(to.pointer);
    size_t rows = height ? *height : 1;
    return stream ? cudaMemcpy2DAsync(start, to.pitch, from.pointer, from.pitch, width, rows, kind,
                                      *stream)
                  : cudaMemcpy2D(start, to.pitch, from.pointer, from.pitch, width, rows, kind);
}

cudaError_t describe_array(const void *handle, cudaChannelFormatDesc *format, cudaExtent *extent,
                           unsigned *flags) {
    const Array *array = find_array(handle);
    if (!array) return cudaErrorInvalidResourceHandle;
    if (format) *format = array->format;
    if (extent) *extent = array->extent;
    if (flags) *flags = array->flags;
    return cudaSuccess;
}

cudaError_t locate_texels(const cudaResourceDesc &resource, protocol::TextureView &view,
                          cudaChannelFormatDesc &format) {
    const uint64_t ALIGNMENT = 512, PITCH_ALIGNMENT = 32;
    if (resource.resType == cudaResourceTypeArray) {
        const Array *array = find_array(resource.res.array.array);
        if (!array) return cudaErrorInvalidResourceHandle;
        format = array->format;
        view.start = word(array->address), view.pitch = array->row_bytes();
        view.sides = {uint32_t(array->extent.width), uint32_t(array->rows()),
                      uint32_t(array->planes())};
    } else if (resource.resType == cudaResourceTypeLinear) {
        const auto &linear = resource.res.linear;
        format = linear.desc;
        view.start = word(linear.devPtr);
        size_t texel_bytes = std::max(1u, channels_of(format) * format.x / 8);
        view.sides = {uint32_t(std::min<size_t>(linear.sizeInBytes / texel_bytes, INT32_MAX)), 1,
                      1};
    } else if (resource.resType == cudaResourceTypePitch2D) {
        const auto &plane = resource.res.pitch2D;
        format = plane.desc;
        view.start = word(plane.devPtr), view.pitch = plane.pitchInBytes;
        view.sides = {uint32_t(plane.width), uint32_t(plane.height), 1};
        if (view.pitch % PITCH_ALIGNMENT) return cudaErrorInvalidValue;
    } else {
        return shim::refuse_unsupported("mipmaps");
    }
    if (!channels_of(format)) return cudaErrorInvalidChannelDescriptor;
    return view.start % ALIGNMENT ? cudaErrorInvalidValue : cudaSuccess;
}

// The resource of each texture on the CPU device, for a program that asks for it back.
struct Resources : std::map<void *, uint64_t> {
    std::recursive_mutex lock;
};

cudaError_t make_texture(unsigned long long *result, const cudaResourceDesc *resource,
                         const cudaTextureDesc *settings) {
    if (!result || !resource || !settings) return cudaErrorInvalidValue;
    protocol::TextureView view = {};
    cudaChannelFormatDesc format = {};
    if (cudaError_t status = locate_texels(*resource, view, format)) return status;
    bool is_float = format.f == cudaChannelFormatKindFloat;
    view.channels = channels_of(format), view.channel_bits = format.x;
    view.kind = protocol::ChannelKind(format.f);
    view.filters = settings->filterMode == cudaFilterModeLinear;
    view.has_normalised_coordinates = settings->normalizedCoords;
    view.reads_normalised = settings->readMode == cudaReadModeNormalizedFloat;
    for (int axis = 0; axis < 3; axis++) {
        view.address_modes[axis] = protocol::AddressMode(settings->addressMode[axis] & 3);
    }
    memcpy(view.border.data(), settings->borderColor, sizeof view.border);
    if (view.reads_normalised && format.x == 32) return cudaErrorInvalidNormSetting;
    if (view.filters && !is_float && !view.reads_normalised) return cudaErrorInvalidFilterSetting;
    if (settings->sRGB) return shim::refuse_unsupported("sRGB textures");
    if (cudaError_t status = shim::ask(protocol::CreateTexture{view}, result)) return status;
    Resources &resources = shim::immortal<Resources>();
    std::lock_guard<std::recursive_mutex> hold(resources.lock);
    resources[reinterpret_cast<void *>(*result)] = word(new cudaResourceDesc(*resource));
    return cudaSuccess;
}

cudaError_t recall_resource(cudaResourceDesc *result, unsigned long long texture) {
    Resources &resources = shim::immortal<Resources>();
    std::lock_guard<std::recursive_mutex> hold(resources.lock);
    auto *resource =
        reinterpret_cast<cudaResourceDesc *>(resources[reinterpret_cast<void *>(texture)]);
    if (result && resource) *result = *resource;
    return result && resource ? cudaSuccess : cudaErrorInvalidValue;
}

} // namespace

void *shim::traced_address(void *array_or_pointer) {
    const Array *array = find_array(array_or_pointer);
    return array ? array->address : array_or_pointer;
}

cudaError_t shim::replace_arrays(cudaMemcpy3DParms &copy) {
    const cudaExtent extent = copy.extent;
    auto replace = [&](cudaArray_t handle, cudaPitchedPtr &pointer, cudaPos &at) {
        if (!handle) return cudaSuccess;
        const Array *array = find_array(handle);
        if (!array) return cudaErrorInvalidResourceHandle;
        bool fits = at.x + extent.width <= array->extent.width &&
                    at.y + extent.height <= array->rows() && at.z + extent.depth <= array->planes();
        if (!fits || pointer.ptr) return cudaErrorInvalidValue;
        pointer = {array->address, array->row_bytes(), array->extent.width, array->rows()};
        at.x *= array->texel_bytes();
        copy.extent.width = extent.width * array->texel_bytes();
        return cudaSuccess;
    };
    cudaError_t status = replace(copy.srcArray, copy.srcPtr, copy.srcPos);
    return status ? status : replace(copy.dstArray, copy.dstPtr, copy.dstPos);
}

EXPORT cudaError_t cudaMallocArray(cudaArray_t *result, const cudaChannelFormatDesc *format,
                                   size_t width, size_t height, unsigned flags) {
    return make_array(__func__, result, format, {width, height, 0}, flags,
                      FORWARD(cudaMallocArray, result, format, width, height, flags));
}

EXPORT cudaError_t cudaMalloc3DArray(cudaArray_t *result, const cudaChannelFormatDesc *format,
                                     cudaExtent extent, unsigned flags) {
    return make_array(__func__, result, format, extent, flags,
                      FORWARD(cudaMalloc3DArray, result, format, extent, flags));
}

EXPORT cudaError_t cudaFreeArray(cudaArray_t handle) {
    Array *array = find_array(handle, true);
    if (!array && handle && shim::settings().on_cpu) {
        return Call(__func__, protocol::FreeMemory{word(handle), false, {}})
            .answer(cudaErrorInvalidValue);
    }
    cudaError_t status =
        shim::free_array(array ? array->address : handle, FORWARD(cudaFreeArray, handle));
    if (array) array->is_freed = true;
    return status;
}

EXPORT cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc *format, cudaExtent *extent,
                                    unsigned *flags, cudaArray_t array) {
    return ANSWERED_HERE(describe_array(array, format, extent, flags), cudaArrayGetInfo, format,
                         extent, flags, array);
}

EXPORT cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc *format, cudaArray_const_t array) {
    return ANSWERED_HERE(describe_array(array, format, nullptr, nullptr), cudaGetChannelDesc,
                         format, array);
}

EXPORT cudaError_t cudaMemcpyToArray(cudaArray_t to, size_t x, size_t y, const void *from,
                                     size_t bytes, cudaMemcpyKind kind) {
    return copy_array(__func__, in_array(to, x, y), in_rows(from), bytes, nullptr, kind, nullptr,
                      FORWARD(cudaMemcpyToArray, to, x, y, from, bytes, kind));
}

EXPORT cudaError_t cudaMemcpyFromArray(void *to, cudaArray_const_t from, size_t x, size_t y,
                                       size_t bytes, cudaMemcpyKind kind) {
    return copy_array(__func__, in_rows(to), in_array(from, x, y), bytes, nullptr, kind, nullptr,
                      FORWARD(cudaMemcpyFromArray, to, from, x, y, bytes, kind));
}

EXPORT cudaError_t cudaMemcpy2DToArray(cudaArray_t to, size_t x, size_t y, const void *from,
                                       size_t pitch, size_t width, size_t height,
                                       cudaMemcpyKind kind) {
    return copy_array(__func__, in_array(to, x, y), in_rows(from, pitch), width, &height, kind,
                      nullptr,
                      FORWARD(cudaMemcpy2DToArray, to, x, y, from, pitch, width, height, kind));
}

EXPORT cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t to, size_t x, size_t y, const void *from,
                                            size_t pitch, size_t width, size_t height,
                                            cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_array(
        __func__, in_array(to, x, y), in_rows(from, pitch), width, &height, kind, &stream,
        FORWARD(cudaMemcpy2DToArrayAsync, to, x, y, from, pitch, width, height, kind, stream));
}

EXPORT cudaError_t cudaMemcpy2DFromArray(void *to, size_t pitch, cudaArray_const_t from, size_t x,
                                         size_t y, size_t width, size_t height,
                                         cudaMemcpyKind kind) {
    return copy_array(__func__, in_rows(to, pitch), in_array(from, x, y), width, &height, kind,
                      nullptr,
                      FORWARD(cudaMemcpy2DFromArray, to, pitch, from, x, y, width, height, kind));
}

EXPORT cudaError_t cudaMemcpy2DFromArrayAsync(void *to, size_t pitch, cudaArray_const_t from,
                                              size_t x, size_t y, size_t width, size_t height,
                                              cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_array(
        __func__, in_rows(to, pitch), in_array(from, x, y), width, &height, kind, &stream,
        FORWARD(cudaMemcpy2DFromArrayAsync, to, pitch, from, x, y, width, height, kind, stream));
}

EXPORT cudaError_t cudaMemcpy2DArrayToArray(cudaArray_t to, size_t to_x, size_t to_y,
                                            cudaArray_const_t from, size_t x, size_t y,
                                            size_t width, size_t height, cudaMemcpyKind kind) {
    return copy_array(
        __func__, in_array(to, to_x, to_y), in_array(from, x, y), width, &height, kind, nullptr,
        FORWARD(cudaMemcpy2DArrayToArray, to, to_x, to_y, from, x, y, width, height, kind));
}

EXPORT cudaError_t cudaCreateTextureObject(cudaTextureObject_t *result,
                                           const cudaResourceDesc *resource,
                                           const cudaTextureDesc *settings,
                                           const cudaResourceViewDesc *view) {
    return Call("cudaCreateTextureObject")
        .run(FORWARD(cudaCreateTextureObject, result, resource, settings, view), [&] {
            if (view) return shim::refuse_unsupported("a texture with a resource view");
            return make_texture(result, resource, settings);
        });
}

EXPORT cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t *result,
                                           const cudaResourceDesc *resource) {
    const cudaTextureDesc plain = {};
    bool is_array = resource && resource->resType == cudaResourceTypeArray;
    return ANSWERED_HERE(is_array ? make_texture(result, resource, &plain) : cudaErrorInvalidValue,
                         cudaCreateSurfaceObject, result, resource);
}

EXPORT cudaError_t cudaGetTextureObjectResourceDesc(cudaResourceDesc *result,
                                                    cudaTextureObject_t texture) {
    return ANSWERED_HERE(recall_resource(result, texture), cudaGetTextureObjectResourceDesc, result,
                         texture);
}

EXPORT cudaError_t cudaDestroyTextureObject(cudaTextureObject_t texture) {
    return Call(__func__).run(FORWARD(cudaDestroyTextureObject, texture), ASK(CheckHealth{}));
}

EXPORT cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t surface) {
    return Call(__func__).run(FORWARD(cudaDestroySurfaceObject, surface), ASK(CheckHealth{}));
}

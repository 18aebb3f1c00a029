// How values are laid out on the socket to the CPU device. protocol/wire.rs is the other half.
#pragma once

#include "forwarders.h"

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace protocol {

template <typename T> constexpr bool IS_NUMBER = std::is_arithmetic_v<T> || std::is_enum_v<T>;

struct Writer {
    std::string bytes;

    template <typename T> INLINE void operator()(const T &value) {
        if constexpr (IS_NUMBER<T>) {
            bytes.append(reinterpret_cast<const char *>(&value), sizeof value);
        } else {
            T::visit(value, *this);
        }
    }

    void operator()(const std::string &text) {
        (*this)(uint32_t(text.size()));
        bytes += text;
    }

    template <typename T> void operator()(const std::optional<T> &value) {
        (*this)(value.has_value());
        if (value) (*this)(*value);
    }

    template <typename T, size_t N> void operator()(const std::array<T, N> &items) {
        for (const T &item : items) (*this)(item);
    }

    template <typename T> void operator()(const std::vector<T> &items) {
        (*this)(uint32_t(items.size()));
        for (const T &item : items) (*this)(item);
    }
};

struct Reader {
    // Fills the buffer with the next bytes from the socket.
    void (*receive)(void *data, size_t size);

    template <typename T> T next() {
        T value{};
        (*this)(value);
        return value;
    }

    template <typename T> INLINE void operator()(T &value) {
        if constexpr (IS_NUMBER<T>) {
            receive(&value, sizeof value);
        } else {
            T::visit(value, *this);
        }
    }

    void operator()(std::string &text) {
        text.resize(next<uint32_t>());
        receive(text.data(), text.size());
    }

    template <typename T> void operator()(std::optional<T> &value) {
        if (next<bool>()) value = next<T>();
    }

    template <typename T> void operator()(std::vector<T> &items) {
        items.resize(next<uint32_t>());
        for (T &item : items) (*this)(item);
    }
};

} // namespace protocol

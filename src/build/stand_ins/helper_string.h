// A stand-in for the header of this name in NVIDIA's samples.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#ifndef EXIT_WAIVED
#define EXIT_WAIVED 2
#endif

#ifdef __cplusplus
#include <fstream>
#include <string>

// The value of the last `--name=value`. It is empty for `--name`, and null if there is neither.
inline const char *cugrade_option(int count, const char **words, const char *name) {
    size_t length = strlen(name);
    while (--count > 0) {
        const char *word = words[count] + strspn(words[count], "-");
        if (strncasecmp(word, name, length) == 0 && strcspn(word, "=") == length)
            return word + length + (word[length] == '=');
    }
    return NULL;
}

inline bool checkCmdLineFlag(int count, const char **words, const char *name) {
    return cugrade_option(count, words, name) != NULL;
}

inline int getCmdLineArgumentInt(int count, const char **words, const char *name) {
    const char *value = cugrade_option(count, words, name);
    return value ? atoi(value) : 0;
}

inline float getCmdLineArgumentFloat(int count, const char **words, const char *name) {
    const char *value = cugrade_option(count, words, name);
    return value ? (float)atof(value) : 0;
}

inline bool getCmdLineArgumentString(int count, const char **words, const char *name,
                                     char **value) {
    *value = const_cast<char *>(cugrade_option(count, words, name));
    return *value != NULL;
}
#endif

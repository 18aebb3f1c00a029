// A stand-in for the header of this name in NVIDIA's samples. Programs rely on what it includes.
#pragma once
#include "helper_string.h"
#include "helper_timer.h"
#include <assert.h>
#include <math.h>

#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#endif
#ifndef MAX
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif

#ifdef __cplusplus
#include <algorithm>
#include <iostream>
#include <vector>
#endif

// Brings back the names that Thrust and CUB have removed. Each part is turned on by a remedy.
#ifdef __CUDACC__

#ifdef CUGRADE_THRUST_NAMES
#include <cuda/std/functional>

namespace thrust {
template <class Argument, class Result> struct unary_function {
    typedef Argument argument_type;
    typedef Result result_type;
};

template <class First, class Second, class Result> struct binary_function {
    typedef First first_argument_type;
    typedef Second second_argument_type;
    typedef Result result_type;
};

// With a type it also converts, and programs use it for that.
template <class Value = void> struct identity : unary_function<Value, Value> {
    __host__ __device__ Value operator()(const Value &value) const { return value; }
};
template <> struct identity<void> : ::cuda::std::identity {};

template <class Test> __host__ __device__ auto not1(Test test) { return ::cuda::std::not_fn(test); }
template <class Test> __host__ __device__ auto not2(Test test) { return ::cuda::std::not_fn(test); }
} // namespace thrust
#endif

#ifdef CUGRADE_CUB_NAMES
#include <cuda/functional>
#include <thrust/iterator/constant_iterator.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

namespace cub {
using Sum = ::cuda::std::plus<>;
using Difference = ::cuda::std::minus<>;
using Division = ::cuda::std::divides<>;
using Max = ::cuda::maximum<>;
using Min = ::cuda::minimum<>;
using Equality = ::cuda::std::equal_to<>;
using Inequality = ::cuda::std::not_equal_to<>;

template <class Value, class Offset = ptrdiff_t>
using ConstantInputIterator = ::thrust::constant_iterator<Value>;
template <class Value, class Offset = ptrdiff_t>
using CountingInputIterator = ::thrust::counting_iterator<Value>;
template <class Value, class Function, class Iterator, class Offset = ptrdiff_t>
using TransformInputIterator = ::thrust::transform_iterator<Function, Iterator, Value, Value>;
} // namespace cub
#endif

#endif

// Many calls of a backend's functions in one unit, for survey.py. The backend's file comes first.
#ifdef __CUDACC__
#define ATOMICBENCH_DEVICE __device__
#define ATOMICBENCH_ENTRY __global__
// Incomplete, and so taken by no function, unless their headers were included.
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
#else
#define ATOMICBENCH_DEVICE
#define ATOMICBENCH_ENTRY
#endif

namespace atomicbench {
// `call, Kept<U>{place}` keeps the result. After a call that has none, the comma is C++'s own.
template <class U> struct Kept { U* place; };
template <class U> struct Just { using type = U; };
template <class U> ATOMICBENCH_DEVICE void operator,(typename Just<U>::type old, Kept<U> kept) {
  *kept.place = old;
}
}  // namespace atomicbench

// `operation::offers<U>(0)` is a `char` if the backend has the function for U. `call` calls it with
// its result unused, and then used, since the two can compile differently. The slot's address is
// loaded, so that the compiler cannot tell which memory it is in.
#define ATOMICBENCH_OPERATION(operation, ...)                                        \
  struct operation {                                                                 \
    template <class U> static ATOMICBENCH_DEVICE auto offers(                        \
        int, U* slot = 0, U* operands = 0) -> decltype(void(__VA_ARGS__), char());   \
    template <class U> static ATOMICBENCH_DEVICE int offers(long);                   \
    template <class U> static ATOMICBENCH_DEVICE void call(U** slots, U* operands) { \
      if constexpr (sizeof(offers<U>(0)) == 1) {                                     \
        U* slot = slots[0];                                                          \
        (void)(__VA_ARGS__);                                                         \
        slot = slots[1];                                                             \
        (void)(__VA_ARGS__, atomicbench::Kept<U>{operands});                         \
      }                                                                              \
    }                                                                                \
  };

/* 64-bit arithmetic that reports overflow: each returns nonzero if the result does not fit. */
#include <stdint.h>

#if defined(__GNUC__) || defined(__clang__)
#define add_overflows(a, b, result) __builtin_add_overflow((int64_t)(a), (int64_t)(b), result)
#define subtract_overflows(a, b, result) __builtin_sub_overflow((int64_t)(a), (int64_t)(b), result)
#define multiply_overflows(a, b, result) __builtin_mul_overflow((int64_t)(a), (int64_t)(b), result)
#else
static int add_overflows(int64_t a, int64_t b, int64_t *result) {
    *result = (int64_t)((uint64_t)a + (uint64_t)b);
    return (a < 0) == (b < 0) && (*result < 0) != (a < 0);
}
static int subtract_overflows(int64_t a, int64_t b, int64_t *result) {
    *result = (int64_t)((uint64_t)a - (uint64_t)b);
    return (a < 0) != (b < 0) && (*result < 0) != (a < 0);
}
static int multiply_overflows(int64_t a, int64_t b, int64_t *result) {
    *result = (int64_t)((uint64_t)a * (uint64_t)b);
    return a == -1 ? b == INT64_MIN : a != 0 && *result / a != b;
}
#endif

/* Arithmetic on symbolic sizes, which rounds down as Python does. Each divisor is positive. */

UJ_INLINE int64_t uj_size_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }

UJ_INLINE int64_t uj_size_mod(int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); }

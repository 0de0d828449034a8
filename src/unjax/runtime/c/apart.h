/* Long functions that are vectorised but not inlined, for programs that would compile slowly. */

#define UJ_VECTOR_APART UJ_OMP(omp declare simd notinbranch) UJ_APART

UJ_VECTOR_APART T uj_apart_exp_T(T x) { return uj_exp_T(x); }

UJ_VECTOR_APART T uj_apart_expm1_T(T x) { return uj_expm1_T(x); }

UJ_VECTOR_APART T uj_apart_log_T(T x) { return uj_log_T(x); }

UJ_VECTOR_APART T uj_apart_log1p_T(T x) { return uj_log1p_T(x); }

UJ_VECTOR_APART T uj_apart_sin_T(T x) { return uj_sin_T(x); }

UJ_VECTOR_APART T uj_apart_cos_T(T x) { return uj_cos_T(x); }

UJ_VECTOR_APART T uj_apart_tanh_T(T x) { return uj_tanh_T(x); }

UJ_VECTOR_APART T uj_apart_logistic_T(T x) { return uj_logistic_T(x); }

UJ_VECTOR_APART T uj_apart_erf_T(T x) { return uj_erf_T(x); }

UJ_VECTOR_APART T uj_apart_erfc_T(T x) { return uj_erfc_T(x); }

UJ_VECTOR_APART T uj_apart_erf_inv_T(T x) { return uj_erf_inv_T(x); }

UJ_VECTOR_APART T uj_apart_asin_T(T x) { return uj_asin_T(x); }

UJ_VECTOR_APART T uj_apart_acos_T(T x) { return uj_acos_T(x); }

UJ_VECTOR_APART T uj_apart_atan_T(T x) { return uj_atan_T(x); }

UJ_VECTOR_APART T uj_apart_sinh_T(T x) { return uj_sinh_T(x); }

UJ_VECTOR_APART T uj_apart_cosh_T(T x) { return uj_cosh_T(x); }

UJ_VECTOR_APART T uj_apart_asinh_T(T x) { return uj_asinh_T(x); }

UJ_VECTOR_APART T uj_apart_acosh_T(T x) { return uj_acosh_T(x); }

UJ_VECTOR_APART T uj_apart_atanh_T(T x) { return uj_atanh_T(x); }

UJ_VECTOR_APART T uj_apart_atan2_T(T x, T y) { return uj_atan2_T(x, y); }

UJ_VECTOR_APART T uj_apart_pow_T(T x, T y) { return uj_pow_T(x, y); }

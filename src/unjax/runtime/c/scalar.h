/* Functions of one value at a time, as in a loop over time, for which libm's are the slower. */

UJ_STATIC T uj_scalar_expm1_T(T x) { return uj_expm1_T(x); }

UJ_STATIC T uj_scalar_log1p_T(T x) { return uj_log1p_T(x); }

UJ_STATIC T uj_scalar_sinh_T(T x) { return uj_sinh_T(x); }

UJ_STATIC T uj_scalar_atanh_T(T x) { return uj_atanh_T(x); }

UJ_STATIC T uj_scalar_erf_T(T x) { return sizeof x == 4 ? uj_erf_T(x) : LIBM(erf)(x); }

UJ_STATIC T uj_scalar_tanh_T(T x) { return uj_soonest_tanh_T(x); }

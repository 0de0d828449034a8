/* The functions of libm that have no vectorised form here, for use in vectorised loops. */

UJ_LANEWISE T uj_lanewise_tan_T(T x) { return LIBM(tan)(x); }

UJ_LANEWISE T uj_lanewise_cbrt_T(T x) { return LIBM(cbrt)(x); }

UJ_LANEWISE T uj_lanewise_exp2_T(T x) { return LIBM(exp2)(x); }

UJ_LANEWISE T uj_lanewise_log2_T(T x) { return LIBM(log2)(x); }

UJ_LANEWISE T uj_lanewise_rem_T(T x, T y) { return LIBM(fmod)(x, y); }

UJ_LANEWISE T uj_lanewise_nextafter_T(T x, T y) { return LIBM(nextafter)(x, y); }

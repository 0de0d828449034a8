/* What the functions of real.h need in double. Polynomials are minimax fits on the stated range. */

#define UJ_EXP_LOW_f64 -708.396418532264

#define UJ_EXP_HIGH_f64 709.782712893384

#define UJ_TANH_FLAT_f64 19.1

#define UJ_ERFC_FLAT_f64 26.55

#define UJ_FAR_ANGLE_f64 0x1p20

/* (exp(r) - 1 - r) / r^2, for r within log(2) / 2 of zero. */
UJ_INLINE double uj_exp_curve_f64(double r) {
    static const double c[] = {
        2.5114063954123878e-08, 2.762566766516043e-07, 2.7557229379522457e-06,
        2.4801506401948236e-05, 0.00019841269901251028, 0.0013888888930393532,
        0.008333333333315523, 0.041666666666581455, 0.16666666666666685, 0.5000000000000004};
    return uj_horner_f64(c, UJ_COUNT(c), r);
}

/* log 2 in two parts. The product of the first with an exponent is exact. */
#define UJ_LOG2_HEAD 0x1.62e42fefa38p-1
#define UJ_LOG2_TAIL 0x1.ef35793c7673p-45

/* exp(x - n log 2) - 1, where that argument is within log(2) / 2 of zero. */
UJ_INLINE double uj_expm1_rest_f64(double x, double n) {
    double r = (x - n * UJ_LOG2_HEAD) - n * UJ_LOG2_TAIL;
    return r * r * uj_exp_curve_f64(r) + r;
}

/* A number below 2^52 as a double. Few processors convert vectors of 64-bit integers. */
UJ_INLINE double uj_exactly_f64(uint64_t n) {
    return uj_from_bits_f64(n | uj_bits_f64(0x1p52)) - 0x1p52;
}

/* For a positive normal x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). */
UJ_INLINE double uj_log_normal_f64(double x) {
    static const double c[] = {
        0.14788057808200003, 0.15314895914572613, 0.18183528503660623, 0.22222199332343195,
        0.2857142873405089, 0.3999999999945847, 0.6666666666666726};
    uint64_t biased = (uj_bits_f64(x) + (0x3ff0000000000000u - 0x3fe6a09e667f3bcdu)) >> 52;
    double n = uj_exactly_f64(biased) - 1023;
    double f = uj_from_bits_f64(uj_bits_f64(x) - ((biased - 1023) << 52)) - 1;
    double s = f / (2 + f), z = s * s; /* log(1 + f) = 2 atanh(s), and 2 s = f - s f. */
    return n * 0.6931471805599453 + (f - s * (f - z * uj_horner_f64(c, UJ_COUNT(c), z)));
}

/* The first 26 bits of a number. The product of two of these is exact. */
UJ_INLINE double uj_head_f64(double x) {
    return uj_from_bits_f64(uj_bits_f64(x) & ~(uint64_t)0x7ffffff);
}

/* log x to 64 bits, as a head and `*tail`, for a positive normal x = 2^n m. With
   s = (m - 1) / (m + 1), log m is 2/3 s (3 + s^2 + 3/5 s^4 + ...). */
UJ_INLINE double uj_long_log_f64(double x, double *tail) {
    static const double c[] = {3. / 25, 3. / 23, 3. / 21, 3. / 19, 3. / 17, 3. / 15,
                               3. / 13, 3. / 11, 3. / 9,  3. / 7,  3. / 5};
    uint64_t biased = (uj_bits_f64(x) + (0x3ff0000000000000u - 0x3fe6a09e667f3bcdu)) >> 52;
    double n = uj_exactly_f64(biased) - 1023;
    double m = uj_from_bits_f64(uj_bits_f64(x) - ((biased - 1023) << 52));
    double inverse = 1 / (m + 1), sum = uj_head_f64(m + 1), s_head = uj_head_f64((m - 1) * inverse);
    double s_tail = (((m - 1) - s_head * sum) - s_head * (m - (sum - 1))) * inverse;
    double s = s_head + s_tail, z = s * s, square = s_head * s_head;
    double rest = z * z * uj_horner_f64(c, UJ_COUNT(c), z) + s_tail * (s_head + s);
    double series = uj_head_f64(3 + square + rest), series_tail = rest - ((series - 3) - square);
    double exact = s_head * series, small = s_tail * series + series_tail * s;
    double product = uj_head_f64(exact + small), product_tail = small - (product - exact);
    exact = product * 0x1.555555p-1;
    small = product * 0x1.5555555555555p-27 + product_tail * (2. / 3) + n * UJ_LOG2_TAIL;
    double head = uj_head_f64(n * UJ_LOG2_HEAD + exact + small);
    *tail = ((n * UJ_LOG2_HEAD - head) + exact) + small;
    return head;
}

/* x^y for x >= 0. Only the last addition rounds by much, so 10^2 is 100. */
UJ_INLINE double uj_pow_size_f64(double x, double y) {
    double log_tail, log_head = uj_long_log_f64(x, &log_tail), y_head = uj_head_f64(y);
    double head = y_head * log_head, tail = (y - y_head) * log_head + y * log_tail;
    double n = ((head + tail) * 1.4426950408889634 + UJ_ROUNDER_f64) - UJ_ROUNDER_f64;
    head -= n * UJ_LOG2_HEAD, tail -= n * UJ_LOG2_TAIL;
    double r = head + tail, first = 1 + head;
    double mantissa = first + ((((1 - first) + head) + tail) + r * r * uj_exp_curve_f64(r));
    double half = n / 2 + UJ_ROUNDER_f64, other = (n - (half - UJ_ROUNDER_f64)) + UJ_ROUNDER_f64;
    double size = uj_scale_f64(mantissa, half) * uj_scale_f64(1, other);
    double edge = uj_select_f64(x < DBL_MIN, -(double)INFINITY, x);
    double rough = y * uj_select_f64((x >= DBL_MIN) & (x <= DBL_MAX), log_head, edge);
    return uj_select_f64(fabs(rough) < 800, size,
                         uj_select_f64(rough < 0, 0, rough + (double)INFINITY));
}

/* x - n pi/2; the first two products are exact for n < 2^20. */
UJ_INLINE double uj_minus_quarters_f64(double x, double n) {
    return ((x - n * 0x1.921fb544p+0) - n * 0x1.0b4611a6p-34) - n * 0x1.3198a2e037073p-69;
}

UJ_INLINE uint64_t uj_choose_word(uint64_t bits, int bit, uint64_t set, uint64_t clear) {
    return clear ^ ((set ^ clear) & (0 - (bits >> bit & 1)));
}

/* The fraction of x / 2pi, in units of 2^-64, for x >= 1: the mantissa times the 128 binary digits
   of 1 / 2pi that matter at this exponent. */
UJ_INLINE uint64_t uj_turn_f64(double x) {
    static const uint64_t digits[] = {
        0x000000000000028bu, 0xe60db9391054a7f0u, 0x9d5f47d4d377036du, 0x8a5664f10e4107f9u,
        0x458eaf7aef1586dcu, 0x91b8e909374b8019u, 0x24bba827464873f8u, 0x77ac72c4a69cfba2u,
        0x08d7d4baed1213a6u, 0x71c09ad17df904e6u, 0x4758e60d4ce7d272u, 0x117e2ef7e4a0ec7fu,
        0xe25fff7816603fbcu, 0xbc462d6829b47db4u, 0xd9fb3c9f2c26dd3du, 0x18fd9a797fa8b5d4u,
        0x9eeb1faf97c5ecf4u, 0x1ce7de294a4ba9afu};
    uint64_t bits = uj_bits_f64(x), mantissa = (bits & 0xfffffffffffffu) | (uint64_t)1 << 52;
    uint64_t skipped = (bits >> 52) - 1023, shift = skipped & 63, words[10];
    /* Three neighbours are chosen bit by bit, as vectors are slow to read a table. */
    UJ_UNROLL
    for (int i = 0; i < 10; i++) words[i] = uj_choose_word(skipped, 9, digits[i + 8], digits[i]);
    UJ_UNROLL
    for (int i = 0; i < 6; i++) words[i] = uj_choose_word(skipped, 8, words[i + 4], words[i]);
    UJ_UNROLL
    for (int i = 0; i < 4; i++) words[i] = uj_choose_word(skipped, 7, words[i + 2], words[i]);
    UJ_UNROLL
    for (int i = 0; i < 3; i++) words[i] = uj_choose_word(skipped, 6, words[i + 1], words[i]);
    uint64_t a = words[0], b = words[1], c = words[2];
    uint64_t high = a << shift | b >> 1 >> (63 - shift), low = b << shift | c >> 1 >> (63 - shift);
    double half = uj_exactly_f64(mantissa >> 1) * uj_exactly_f64(low >> 12) * 0x1p-52;
    return mantissa * high + 2 * (uj_bits_f64(half + 0x1p52) - uj_bits_f64(0x1p52));
}

/* The angle of a signed fraction of a quarter turn, in units of 2^-64. */
UJ_INLINE double uj_radians_f64(uint64_t fraction) {
    double high = uj_exactly_f64((fraction >> 32) ^ 0x80000000u) - 0x1p31;
    return (high * 0x1p32 + uj_exactly_f64(fraction & 0xffffffffu)) * 0x1.921fb54442d18p-64;
}

/* For |x| <= pi/4. */
UJ_INLINE double uj_sin_small_f64(double x) {
    static const double c[] = {
        1.589843581080462e-10, -2.5050790324935857e-08, 2.755731393055052e-06,
        -0.00019841269830627725, 0.008333333333323686, -0.16666666666666638};
    return x + x * (x * x) * uj_horner_f64(c, UJ_COUNT(c), x * x);
}

/* For |x| <= pi/4. */
UJ_INLINE double uj_cos_small_f64(double x) {
    static const double c[] = {
        -1.1361093754763688e-11, 2.0875754191562396e-09, -2.75573146072933e-07,
        2.480158729048795e-05, -0.0013888888888876003, 0.041666666666666616, -0.5, 1};
    return uj_horner_f64(c, UJ_COUNT(c), x * x);
}

/* For |x| <= tan(pi/8). */
UJ_INLINE double uj_atan_small_f64(double x) {
    static const double c[] = {
        -0.01917642631554687, 0.039231282023743305, -0.050854367132677145, 0.058581464238093545,
        -0.06664511160859166, 0.0769218317048485, -0.09090904577248296, 0.11111111015234812,
        -0.14285714284666276, 0.19999999999995519, -0.3333333333333333};
    return x + x * (x * x) * uj_horner_f64(c, UJ_COUNT(c), x * x);
}

/* exp(x^2) erfc(x) on [0, 26.6]. */
UJ_INLINE double uj_scaled_erfc_f64(double x) {
    static const double c[] = {
        -2.844214761160812e-09, -1.4050715397248708e-08, 9.643369147677027e-09,
        1.2486387088241728e-07, -8.66489334695093e-08, -8.490535880822505e-07,
        1.4321403869378772e-06, 4.697037367299532e-06, -1.8864413728203343e-05,
        -3.636416880363917e-06, 0.00017681382566166152, -0.0004550523403948532,
        -0.0002809590502348135, 0.006112055600068717, -0.0263700533193614, 0.0763815149143387,
        -0.1740109372412822, 0.33085158787778735, -0.5408538313131942, 0.7732087022652409,
        -0.9765487290808824, 1.095995661000491};
    double inverse = 1 / (x + 4);
    return uj_horner_f64(c, UJ_COUNT(c), (x - 4) * inverse) * inverse;
}

UJ_INLINE double uj_erf_f64(double x) {
    static const double c[] = {
        -7.779468526815651e-10, 1.3710981039400154e-08, -1.6206314084710234e-07,
        1.6447131641433904e-06, -1.4924712310187378e-05, 0.00012055293577455848,
        -0.0008548325929336301, 0.005223977606118922, -0.026866170643111496, 0.11283791670944185,
        -0.3761263890318352, 1.1283791670955126};
    double size = fabs(x), inner = size * uj_horner_f64(c, UJ_COUNT(c), x * x);
    double outer = 1 - uj_exp_f64(-x * x) * uj_scaled_erfc_f64(size);
    return copysign(size > 6 ? 1 : size < 1 ? inner : outer, x);
}

/* erf_inv(x) / x as a function of w = -log(1 - x^2), after M. Giles. */
UJ_INLINE double uj_erf_inv_ratio_f64(double w) {
    static const double body[] = {
        -4.323507785084299e-21, -1.692683794544723e-19, 1.3222140169425485e-18,
        1.1197293970290597e-17, -1.3415730044372352e-16, 2.0099531872412623e-17,
        6.648593822743188e-15, -4.053483592800231e-14, -8.160793157250762e-14,
        2.6334270174631147e-12, -1.2974673845898428e-11, -5.415372554685996e-11,
        1.0512107464435202e-09, -4.112635168622679e-09, -2.907036680221334e-08,
        4.234787804282651e-07, -1.3654692038760827e-06, -1.3882523364922965e-05,
        0.00018673420803638513, -0.0007407025341652928, -0.006033670871430703,
        0.24015818242558948, 1.653654562683103};
    static const double tail[] = {
        -2.857166848950235e-15, 3.519761986531185e-14, -8.670206330040909e-14,
        -3.2812804303835065e-13, 2.0524067603974473e-12, -3.983558546633044e-12,
        5.236350864175393e-13, 3.346404576792208e-11, -1.803113262788685e-10,
        4.638741262270251e-10, -2.0466660319773963e-10, -3.0698340675573184e-09,
        1.3462123936166143e-08, -3.013847203022298e-08, 2.5583905870426405e-08,
        9.328695593502613e-08, -5.152381411828965e-07, 1.4901772973794712e-06,
        -3.211140223632445e-06, 5.807267407358155e-06, -1.019766093568035e-05,
        2.1980128356212943e-05, -6.441975149158576e-05, 0.00021217671325868642,
        -0.0006078940274000488, 0.0007127499726602364, 1.009978277161254, 4.09222342366813};
    double inner = uj_horner_f64(body, UJ_COUNT(body), w - 3.125);
    double outer = uj_horner_f64(tail, UJ_COUNT(tail), sqrt(fabs(w)) - 4.25);
    return w < 6.25 ? inner : outer;
}

UJ_INLINE double uj_soonest_tanh_f64(double x) { return uj_tanh_f64(x); }

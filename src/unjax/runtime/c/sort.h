/* Sorting by unsigned keys, along the middle axis of arrays of shape [outer, n, inner]. */

typedef struct {
    uint64_t key;
    size_t index;
} uj_ranked;

/* An array that takes part in a sort, with the size of its elements. */
typedef struct {
    const void *from;
    void *to;
    size_t size;
} uj_column;

UJ_INLINE uint64_t uj_load_key(const void *keys, size_t size, size_t at) {
    switch (size) {
    case 1: return ((const uint8_t *)keys)[at];
    case 2: return ((const uint16_t *)keys)[at];
    case 4: return ((const uint32_t *)keys)[at];
    default: return ((const uint64_t *)keys)[at];
    }
}

/* The bits of a key that one pass sorts by, at most. */
#define UJ_DIGIT_BITS (UJ_LEAN ? 6 : 11)

/* A stable sort by the digit of `key - least` that has these bits. */
static UJ_NOINLINE void uj_sort_by_digit(const uj_ranked *items, uj_ranked *sorted, size_t n,
                                         uint64_t least, int shift, int bits) {
    size_t starts[1 << UJ_DIGIT_BITS];
    const size_t mask = ((size_t)1 << bits) - 1;
    memset(starts, 0, (mask + 1) * sizeof(size_t));
    for (size_t i = 0; i < n; i++) starts[(items[i].key - least) >> shift & mask]++;
    for (size_t digit = 0, total = 0; digit <= mask; digit++)
        total += starts[digit], starts[digit] = total - starts[digit];
    for (size_t i = 0; i < n; i++)
        sorted[starts[(items[i].key - least) >> shift & mask]++] = items[i];
}

/* A stable sort. Returns whichever array holds the result. Three digits tell most keys apart, and
   only those that they do not are sorted further. */
static uj_ranked *uj_sort_ranked(uj_ranked *items, uj_ranked *spare, size_t n) {
    if (n <= 64) {
        /* An item's place is the number of those before it. This has no branch to mispredict. */
        for (size_t i = 0; i < n; i++) {
            size_t place = 0;
            for (size_t j = 0; j < i; j++) place += items[j].key <= items[i].key;
            for (size_t j = i + 1; j < n; j++) place += items[j].key < items[i].key;
            spare[place] = items[i];
        }
        return spare;
    }
    uint64_t least = UINT64_MAX, greatest = 0;
    for (size_t i = 0; i < n; i++) {
        least = items[i].key < least ? items[i].key : least;
        greatest = items[i].key > greatest ? items[i].key : greatest;
    }
    int length = 0;
    while (length < 64 && (greatest - least) >> length) length++;
    const int bits = n < 2000 && !UJ_LEAN ? 8 : UJ_DIGIT_BITS,
              lowest = length > 3 * bits ? length - 3 * bits : 0;
    for (int shift = lowest; shift < length; shift += bits) {
        uj_sort_by_digit(items, spare, n, least, shift, bits);
        uj_ranked *sorted = spare;
        spare = items, items = sorted;
    }
    for (size_t first = 0, end = 1; lowest > 0 && first < n; first = end++) {
        while (end < n &&
               (items[end].key - least) >> lowest == (items[first].key - least) >> lowest)
            end++;
        if (end - first > 1 &&
            uj_sort_ranked(items + first, spare + first, end - first) != items + first)
            memcpy(items + first, spare + first, (end - first) * sizeof *items);
    }
    return items;
}

UJ_INLINE void uj_permute(uj_column column, size_t size, const uj_ranked *order, size_t n,
                          size_t start, size_t step) {
    for (size_t i = 0; i < n; i++)
        memcpy((char *)column.to + (start + i * step) * size,
               (const char *)column.from + (start + order[i].index * step) * size, size);
}

/* The first `key_count` columns are the keys. The scratch holds 2 n of uj_ranked. */
static void uj_sort(size_t outer, size_t n, size_t inner, int key_count, int column_count,
                    const uj_column *columns, void *scratch) {
    for (size_t lane = 0; lane < outer * inner; lane++) {
        size_t start = lane / inner * n * inner + lane % inner;
        uj_ranked *first = (uj_ranked *)scratch, *order = first;
        for (size_t i = 0; i < n; i++) order[i].index = i;
        for (int key = key_count - 1; key >= 0; key--) {
            uj_column keys = columns[key];
            for (size_t i = 0; i < n; i++)
                order[i].key = uj_load_key(keys.from, keys.size, start + order[i].index * inner);
            order = uj_sort_ranked(order, order == first ? first + n : first, n);
        }
        for (const uj_column *column = columns; column < columns + column_count; column++) {
            if (column->size == 4) uj_permute(*column, 4, order, n, start, inner);
            else if (column->size == 8) uj_permute(*column, 8, order, n, start, inner);
            else uj_permute(*column, column->size, order, n, start, inner);
        }
    }
}

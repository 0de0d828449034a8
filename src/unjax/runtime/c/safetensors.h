/* Finds weights in the bytes of a .safetensors file: an 8-byte length, that much JSON, the data. */

#define UJ_TEXT_SIZE 256

typedef struct {
    const char *name, *type; /* Such as "dense.kernel" and "F32[4,8]". */
    uint64_t bytes;
    size_t item_size, field; /* The second is the offset of its pointer in the struct. */
} uj_weight;

typedef struct {
    const uj_weight *weights; /* In the order of strcmp. */
    size_t count;
    const char *const *unused; /* Starts of names that a file may also have, and then NULL. */
} uj_model;

/* Every read is uj_json_next, which stops at the end. A fault moves there, so all loops end. */
typedef struct {
    const unsigned char *at, *end;
    bool failed;
} uj_json;

static void uj_json_fail(uj_json *json) {
    json->failed = true;
    json->at = json->end;
}

static int uj_json_next(uj_json *json) {
    if (json->at < json->end) return *json->at++;
    uj_json_fail(json);
    return -1;
}

/* Skips white space, and then `wanted` if that comes next. */
static bool uj_json_take(uj_json *json, int wanted) {
    while (json->at < json->end && memchr(" \t\r\n", *json->at, 4)) json->at++;
    return json->at < json->end && *json->at == wanted && uj_json_next(json) >= 0;
}

static void uj_json_expect(uj_json *json, int wanted) {
    if (!uj_json_take(json, wanted)) uj_json_fail(json);
}

/* Whether an object or an array has another item. It counts them in `seen`. */
static bool uj_json_more(uj_json *json, int closing, size_t *seen) {
    if (uj_json_take(json, closing)) return false;
    if ((*seen)++) uj_json_expect(json, ',');
    return !json->failed;
}

/* A text that is cut short fills its whole buffer, and so equals no name. */
static void uj_append(char *text, size_t *length, unsigned byte) {
    if (*length < UJ_TEXT_SIZE - 1) text[(*length)++] = (char)(byte ? byte : 1);
    text[*length] = '\0';
}

static uint32_t uj_json_hex(uj_json *json) {
    uint32_t value = 0;
    for (int i = 0; i < 4; i++) {
        const int digit = uj_json_next(json), letter = digit | 0x20;
        const bool is_decimal = digit >= '0' && digit <= '9';
        if (!is_decimal && (letter < 'a' || letter > 'f')) uj_json_fail(json);
        value = value << 4 | ((uint32_t)(is_decimal ? digit : letter + 9) & 15);
    }
    return value;
}

/* Appends, in UTF-8, what a backslash starts. */
static void uj_json_escape(uj_json *json, char *text, size_t *length) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const int letter = uj_json_next(json);
    const char *const simple = letter > 0 ? strchr(letters, letter) : NULL;
    if (!simple && letter != 'u') uj_json_fail(json);
    uint32_t code = simple ? (uint32_t)meanings[simple - letters] : uj_json_hex(json);
    if (code >= 0xD800 && code < 0xE000) {
        if (uj_json_next(json) != '\\' || uj_json_next(json) != 'u') uj_json_fail(json);
        const uint32_t low = uj_json_hex(json);
        if (code >= 0xDC00 || low < 0xDC00 || low >= 0xE000) uj_json_fail(json);
        code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    }
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    uj_append(text, length, more ? (0xFF80u >> more & 0xFF) | code >> 6 * more : code);
    for (int i = more - 1; i >= 0; i--) uj_append(text, length, 0x80 | (code >> 6 * i & 0x3F));
}

static void uj_json_string(uj_json *json, char *text) {
    size_t length = 0;
    text[0] = '\0';
    uj_json_expect(json, '"');
    for (int byte; (byte = uj_json_next(json)) != '"' && !json->failed;) {
        if (byte < ' ') uj_json_fail(json);
        else if (byte == '\\') uj_json_escape(json, text, &length);
        else uj_append(text, &length, (unsigned)byte);
    }
}

/* A whole number. Its digits are also appended to `text`. */
static uint64_t uj_json_number(uj_json *json, char *text, size_t *length) {
    uint64_t value = 0;
    size_t digits = 0;
    (void)uj_json_take(json, -1);
    for (; json->at < json->end && *json->at >= '0' && *json->at <= '9'; digits++) {
        const int digit = uj_json_next(json);
        if (digits > 0 && value == 0) uj_json_fail(json);
        value = value * 10 + (uint64_t)(digit - '0');
        uj_append(text, length, (unsigned)digit);
    }
    if (digits == 0 || digits > 19) uj_json_fail(json);
    return value;
}

typedef struct {
    char type[UJ_TEXT_SIZE];
    uint64_t begin, end;
} uj_tensor;

/* Reads {"dtype": "F32", "shape": [4, 8], "data_offsets": [0, 128]}, in any order. */
static void uj_json_tensor(uj_json *json, uj_tensor *tensor) {
    char key[UJ_TEXT_SIZE], shape[UJ_TEXT_SIZE] = "[";
    size_t fields = 0, axes = 0, length = 1, spare = 0;
    unsigned found = 0;
    tensor->type[0] = '\0';
    tensor->begin = tensor->end = 0;
    uj_json_expect(json, '{');
    while (uj_json_more(json, '}', &fields)) {
        uj_json_string(json, key);
        uj_json_expect(json, ':');
        if (strcmp(key, "dtype") == 0) {
            found |= 1;
            uj_json_string(json, tensor->type);
        } else if (strcmp(key, "shape") == 0) {
            found |= 2;
            uj_json_expect(json, '[');
            while (uj_json_more(json, ']', &axes)) {
                if (axes > 1) uj_append(shape, &length, ',');
                (void)uj_json_number(json, shape, &length);
            }
        } else {
            found |= strcmp(key, "data_offsets") == 0 ? 4 : 8;
            uj_json_expect(json, '[');
            tensor->begin = uj_json_number(json, key, &spare);
            uj_json_expect(json, ',');
            tensor->end = uj_json_number(json, key, &spare);
            uj_json_expect(json, ']');
        }
    }
    if (found != 7 || fields != 3) uj_json_fail(json);
    uj_append(shape, &length, ']');
    length = strlen(tensor->type);
    for (const char *at = shape; *at; at++) uj_append(tensor->type, &length, (unsigned char)*at);
}

/* Reads the metadata, and says whether it allows format 1. Other programs state no format. */
static bool uj_json_is_our_format(uj_json *json) {
    char key[UJ_TEXT_SIZE], value[UJ_TEXT_SIZE];
    size_t count = 0;
    bool is_ours = true;
    if (uj_json_take(json, 'n')) {
        for (const char *rest = "ull"; *rest; rest++)
            if (uj_json_next(json) != *rest) uj_json_fail(json);
        return true;
    }
    uj_json_expect(json, '{');
    while (uj_json_more(json, '}', &count)) {
        uj_json_string(json, key);
        uj_json_expect(json, ':');
        uj_json_string(json, value);
        if (strcmp(key, "unjax_format_version") == 0)
            is_ours = value[0] == '1' && (value[1] == '\0' || value[1] == '+');
    }
    return is_ours || json->failed;
}

/* Joins the texts before the NULL into `message`, if there is one, and returns the status. */
static int uj_refuse(int status, char *message, const char *const *texts) {
    size_t length = 0;
    for (; message && *texts; texts++)
        for (const char *at = *texts; *at; at++)
            uj_append(message, &length, (unsigned char)*at < ' ' ? '?' : (unsigned char)*at);
    return status;
}

static int uj_refuse_damaged(char *message, const char *cause, const char *name) {
    const char *const texts[] = {"the file is damaged or no .safetensors: ", cause, name, NULL};
    return uj_refuse(1, message, texts);
}

static const uj_weight *uj_weight_named(const uj_model *model, const char *name) {
    for (size_t low = 0, high = model->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const int order = strcmp(name, model->weights[middle].name);
        if (order == 0) return &model->weights[middle];
        if (order < 0) high = middle;
        else low = middle + 1;
    }
    return NULL;
}

static bool uj_is_unused(const uj_model *model, const char *name) {
    for (const char *const *start = model->unused; *start; start++) {
        const size_t length = strlen(*start);
        if (strncmp(name, *start, length) == 0 && (!name[length] || name[length] == '.'))
            return true;
    }
    return false;
}

/* Notes where one tensor of the file starts, if it is a weight. Its range is inside the data. */
static int uj_place_weight(const uj_model *model, const char *name, const uj_tensor *tensor,
                           const unsigned char *data, const void **found, char *message) {
    const uj_weight *const weight = uj_weight_named(model, name);
    const unsigned char *const start = data + tensor->begin;
    if (!weight) {
        const char *const texts[] = {"the file has ", name, ", which the model has not", NULL};
        return uj_is_unused(model, name) ? 0 : uj_refuse(2, message, texts);
    }
    if (strcmp(tensor->type, weight->type) != 0) {
        const char *const texts[] = {name, " is ", tensor->type, ", not ", weight->type, NULL};
        return uj_refuse(2, message, texts);
    }
    if (found[weight - model->weights]) return uj_refuse_damaged(message, "it repeats ", name);
    if (tensor->end - tensor->begin != weight->bytes)
        return uj_refuse_damaged(message, "it gives a wrong size for ", name);
    if ((uintptr_t)start % weight->item_size != 0) {
        const char *const texts[] = {name, " is not aligned. Write the file with a recent ",
                                     "safetensors, and put its bytes at a multiple of 8", NULL};
        return uj_refuse(3, message, texts);
    }
    for (uint64_t i = 0; strncmp(weight->type, "BOOL", 4) == 0 && i < weight->bytes; i++)
        if (start[i] > 1) return uj_refuse_damaged(message, "a flag is not 0 or 1 in ", name);
    found[weight - model->weights] = start;
    return 0;
}

static uint64_t uj_scramble(uint64_t x) {
    x = (x ^ x >> 31) * UINT64_C(0x9E3779B97F4A7C15);
    return (x ^ x >> 29) * UINT64_C(0xD1342543DE82EF95);
}

/* Sets found[i] to the start of weight i. Returns 0, or a status and its message. */
static int uj_find_weights(const uj_model *model, const void *bytes, size_t size,
                           const void **found, char *message) {
    const unsigned char *const file = (const unsigned char *)bytes;
    const uint16_t one = 1;
    if (*(const unsigned char *)&one != 1) {
        const char *const texts[] = {"the file's numbers need a little-endian machine", NULL};
        return uj_refuse(3, message, texts);
    }
    uint64_t header = 0;
    if (file && size >= 8) memcpy(&header, file, 8);
    if (header == 0 || header > size - 8)
        return uj_refuse_damaged(message, "it is shorter than its header", "");
    uj_json json = {file + 8, file + 8 + header, false};
    const uint64_t data_size = size - 8 - header;
    for (size_t i = 0; i < model->count; i++) found[i] = NULL;

    /* The ranges tile the data if each end is another's beginning. That needs no sorting. */
    uint64_t unmatched = uj_scramble(data_size);
    size_t entries = 0, metadata = 0;
    uj_json_expect(&json, '{');
    while (uj_json_more(&json, '}', &entries)) {
        char name[UJ_TEXT_SIZE];
        uj_tensor tensor;
        uj_json_string(&json, name);
        uj_json_expect(&json, ':');
        if (strcmp(name, "__metadata__") == 0) {
            const char *const texts[] = {"the file's format needs code from a newer unjax", NULL};
            if (metadata++) uj_json_fail(&json);
            if (!uj_json_is_our_format(&json)) return uj_refuse(2, message, texts);
            continue;
        }
        uj_json_tensor(&json, &tensor);
        if (json.failed) break;
        if (tensor.begin > tensor.end || tensor.end > data_size)
            return uj_refuse_damaged(message, "it ends before the end of ", name);
        unmatched += uj_scramble(tensor.begin) - uj_scramble(tensor.end);
        const int status = uj_place_weight(model, name, &tensor, json.end, found, message);
        if (status != 0) return status;
    }
    (void)uj_json_take(&json, -1);
    if (json.failed || json.at != json.end)
        return uj_refuse_damaged(message, "its header cannot be read", "");
    if (unmatched != 0) return uj_refuse_damaged(message, "its arrays do not fill it exactly", "");
    for (size_t i = 0; i < model->count; i++) {
        const char *const texts[] = {"the file lacks ", model->weights[i].name, NULL};
        if (!found[i]) return uj_refuse(2, message, texts);
    }
    return 0;
}

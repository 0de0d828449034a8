/* Generates text from the saved C:  gpt2 WEIGHTS VOCABULARY COUNT TOKEN...  */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "gpt2.h"

static void fail(const char *subject, const char *cause) {
    fprintf(stderr, "%s: %s\n", subject, cause);
    exit(1);
}

static const unsigned char *mapped(const char *path, size_t *size) {
    struct stat status;
    const int file = open(path, O_RDONLY);
    if (file < 0 || fstat(file, &status) != 0) fail(path, "cannot open it");
    *size = (size_t)status.st_size;
    const void *bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED) fail(path, "cannot map it");
    return bytes;
}

static int number(const char *text, long limit) {
    char *end;
    const long value = strtol(text, &end, 10);
    if (end == text || *end || value < 0 || value >= limit) fail(text, "it is no number in range");
    return (int)value;
}

/* The vocabulary has the bytes of each token, after their count. */
static void print_token(const unsigned char *vocabulary, size_t size, int token) {
    size_t at = 0;
    for (; token > 0 && at < size; token--) at += 1 + vocabulary[at];
    if (at < size && vocabulary[at] < size - at)
        fwrite(vocabulary + at + 1, 1, vocabulary[at], stdout);
}

int main(int argc, char **argv) {
    static float caches[2][GPT2_CACHE_SIZE], logits[GPT2_OUT_0_SIZE];
    const int shape[] = GPT2_CACHE_SHAPE, length = shape[3], prompt = argc - 4;
    if (prompt < 1) fail("usage", "gpt2 WEIGHTS VOCABULARY COUNT TOKEN...");
    const int total = prompt + number(argv[3], length - prompt + 1);

    size_t size;
    gpt2_weights weights;
    char message[GPT2_MESSAGE_SIZE];
    const unsigned char *const bytes = mapped(argv[1], &size);
    if (gpt2_load_weights(&weights, bytes, size, message) != 0) fail(argv[1], message);

    /* The prompt needs the most, and later steps take one token each. */
    const size_t needed = gpt2_workspace_size(prompt);
    void *const workspace = needed == SIZE_MAX ? NULL : aligned_alloc(64, needed);
    if (!workspace) fail("the prompt", "it is too long");

    int32_t tokens[total];
    for (int i = 0; i < prompt; i++) tokens[i] = number(argv[4 + i], GPT2_OUT_0_SIZE);
    for (int seen = 0, known = prompt, turn = 0; known < total; seen = known++, turn = 1 - turn) {
        gpt2(known - seen, &weights, caches[turn], tokens + seen, seen, logits, caches[1 - turn],
             workspace);
        int best = 0;
        for (int i = 1; i < GPT2_OUT_0_SIZE; i++) best = logits[i] > logits[best] ? i : best;
        tokens[known] = best;
    }

    const unsigned char *const vocabulary = mapped(argv[2], &size);
    printf("tokens:");
    for (int i = prompt; i < total; i++) printf(" %d", tokens[i]);
    printf("\n");
    for (int i = 0; i < total; i++) print_token(vocabulary, size, tokens[i]);
    printf("\n");
    return 0;
}

/* Lets XLA call generated functions. `targets/c/ffi.py` tells it of each, under a number. */

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#include "xla/ffi/api/c_api.h"

typedef struct Kernel {
    int64_t number;
    int (*entry)(void *const *);
    size_t workspace_bytes;
    const char *const *failures; /* The message of each status, from 1. */
    int (*get_threads)(void);    /* OpenMP's, if the function has parallel loops. */
    void (*set_threads)(int);
    const struct Kernel *next;
} Kernel;

enum { BUCKETS = 256, IDLE_BLOCKS = 64, ALIGNMENT = 64 };

static const Kernel *_Atomic kernels[BUCKETS];

void unjax_add_kernel(Kernel *kernel) {
    const Kernel *_Atomic *bucket = &kernels[(uint64_t)kernel->number % BUCKETS];
    kernel->next = atomic_load(bucket);
    while (!atomic_compare_exchange_weak(bucket, &kernel->next, kernel)) continue;
}

static const Kernel *find_kernel(int64_t number) {
    const Kernel *kernel = atomic_load(&kernels[(uint64_t)number % BUCKETS]);
    while (kernel && kernel->number != number) kernel = kernel->next;
    return kernel;
}

/* Workspaces are kept between calls, since a fresh page costs a fault. All kernels share them, so
   there are no more than calls have run at once. */
typedef struct {
    size_t bytes;
    _Alignas(ALIGNMENT) char memory[];
} Block;

static Block *_Atomic idle_blocks[IDLE_BLOCKS];

static Block *take_block(size_t bytes) {
    Block *block = NULL;
    for (int at = 0; at < IDLE_BLOCKS && !block; at++)
        if (atomic_load(&idle_blocks[at])) block = atomic_exchange(&idle_blocks[at], NULL);
    if (block && block->bytes >= bytes) return block;
    free(block);
    block = aligned_alloc(ALIGNMENT, sizeof(Block) + (bytes / ALIGNMENT + 1) * ALIGNMENT);
    if (block) block->bytes = bytes;
    return block;
}

static void return_block(Block *block) {
    for (int at = 0; at < IDLE_BLOCKS && block; at++)
        block = atomic_exchange(&idle_blocks[at], block);
    free(block);
}

/* XLA runs independent calls at once. Each gets the threads that the others have left. */
static atomic_int busy_threads;

static int run(const Kernel *kernel, void *const *pointers) {
    if (!kernel->get_threads) return kernel->entry(pointers);
    const int most = kernel->get_threads();
    int busy = atomic_load(&busy_threads), share;
    do share = busy < most ? most - busy : 1;
    while (!atomic_compare_exchange_weak(&busy_threads, &busy, busy + share));
    kernel->set_threads(share);
    const int status = kernel->entry(pointers);
    kernel->set_threads(most);
    atomic_fetch_sub(&busy_threads, share);
    return status;
}

static XLA_FFI_Error *fail(XLA_FFI_CallFrame *frame, XLA_FFI_Error_Code code, const char *why) {
    XLA_FFI_Error_Create_Args error = {XLA_FFI_Error_Create_Args_STRUCT_SIZE, NULL, why, code};
    return frame->api->XLA_FFI_Error_Create(&error);
}

XLA_FFI_Error *unjax_handler(XLA_FFI_CallFrame *frame) {
    if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
        XLA_FFI_Metadata *metadata =
            ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
        metadata->api_version = (XLA_FFI_Api_Version){XLA_FFI_Api_Version_STRUCT_SIZE, NULL,
                                                      XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
        metadata->traits = 0;
        return NULL;
    }
    const XLA_FFI_Scalar *number = frame->attrs.attrs[0];
    const Kernel *kernel = find_kernel(*(const int64_t *)number->value);
    if (!kernel)
        return fail(frame, XLA_FFI_Error_Code_NOT_FOUND,
                    "unjax.jit built this function in another process. Compile it here.");

    void *pointers[frame->args.size + frame->rets.size + 1], **next = pointers;
    for (int64_t at = 0; at < frame->args.size; at++)
        *next++ = ((XLA_FFI_Buffer *)frame->args.args[at])->data;
    for (int64_t at = 0; at < frame->rets.size; at++)
        *next++ = ((XLA_FFI_Buffer *)frame->rets.rets[at])->data;
    Block *block = kernel->workspace_bytes ? take_block(kernel->workspace_bytes) : NULL;
    if (kernel->workspace_bytes && !block)
        return fail(frame, XLA_FFI_Error_Code_RESOURCE_EXHAUSTED,
                    "there is no memory for the workspace of a function under unjax.jit");
    *next = block ? block->memory : NULL;

    const int status = run(kernel, pointers);
    return_block(block);
    if (status == 0) return NULL;
    return fail(frame, XLA_FFI_Error_Code_FAILED_PRECONDITION, kernel->failures[status - 1]);
}

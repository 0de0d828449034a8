/* What runs before `main` on the Cortex-M4. A real board has its vendor's version of this. */

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

extern char board_stack_end[], board_data_start[], board_data_end[], board_data_in_flash[];
extern char board_bss_start[], board_bss_end[], end[];

int board_main(void) __asm__("main"); /* C++ does not allow a call of `main` by its name. */
void initialise_monitor_handles(void);
void board_reset(void);
void *_sbrk(ptrdiff_t bytes);

#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88)
#define RAM_END ((char *)0x20400000)

void board_reset(void) {
    COPROCESSOR_ACCESS |= 0xFu << 20; /* Turns the floating-point unit on. */
    __asm__ volatile("dsb\n isb" ::: "memory");
    memcpy(board_data_start, board_data_in_flash, (size_t)(board_data_end - board_data_start));
    memset(board_bss_start, 0, (size_t)(board_bss_end - board_bss_start));
    initialise_monitor_handles();
    const int status = board_main();
    fflush(NULL);
    _exit(status);
}

/* Gives memory to malloc. That of newlib expects the stack above the heap. */
void *_sbrk(ptrdiff_t bytes) {
    static char *unused = end;
    if (bytes > RAM_END - unused) {
        errno = ENOMEM;
        return (void *)-1;
    }
    unused += bytes;
    return unused - bytes;
}

static void fault(void) {
    static const char message[] = "The processor faulted.\n";
    write(STDERR_FILENO, message, sizeof message - 1);
    _exit(139);
}

__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*handlers[6])(void);
} vectors = {board_stack_end, {board_reset, fault, fault, fault, fault, fault}};

#ifdef __cplusplus
}
#endif

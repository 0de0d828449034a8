/* Measures one call on the emulated Cortex-M4 of cortex-m4.cmake. */

#ifndef BOARD_MEASURE_H
#define BOARD_MEASURE_H

#include <stdint.h>

typedef struct {
    unsigned long instructions; /* Exact, up to a thousand million. These are not cycles. */
    unsigned long stack_bytes;  /* The deepest that the call wrote. */
} board_cost;

extern uint32_t board_stack_start[];

typedef struct {
    uint32_t control, value, reload;
} board_timer;

#define BOARD_TIMER ((volatile board_timer *)0x40000000)
#define BOARD_PAINT 0xC5A3E719u

static __attribute__((noinline)) board_cost board_run(void (*volatile call)(void)) {
    volatile uint32_t *top, *at;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (at = board_stack_start; at < top; at++) *at = BOARD_PAINT;
    BOARD_TIMER->reload = UINT32_MAX;
    BOARD_TIMER->control = 1;
    const uint32_t before = BOARD_TIMER->value;
    call();
    const uint32_t ticks = before - BOARD_TIMER->value;
    for (at = board_stack_start; at < top && *at == BOARD_PAINT;) at++;
    /* A tick takes 40 ns and an instruction 128, so rounding gives the very count. */
    const board_cost cost = {(unsigned long)((ticks * 40ull + 64) / 128), 4ul * (uint32_t)(top - at)};
    return cost;
}

static void board_nothing(void) {}

/* The cost of `call` beyond that of a function that does nothing. */
static inline board_cost board_measure(void (*call)(void)) {
    const board_cost idle = board_run(board_nothing);
    board_cost cost = board_run(call);
    cost.instructions -= idle.instructions;
    return cost;
}

#endif

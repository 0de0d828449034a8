# A Cortex-M4F without an operating system: Arm's MPS2 board with image AN386, as qemu has it.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 \
    -ffunction-sections -fdata-sections")
# rdimon is newlib's semihosting: it hands output and the exit status to the debugger or emulator.
set(CMAKE_EXE_LINKER_FLAGS_INIT "--specs=rdimon.specs -nostartfiles -Wl,--gc-sections \
    -T \"${CMAKE_CURRENT_LIST_DIR}/cortex-m4.ld\" \"${CMAKE_CURRENT_LIST_DIR}/cortex-m4.c\"")
# With -icount the board's clock advances by 128 ns for each instruction, which measure.h counts on.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-system-arm -machine mps2-an386 -display none -monitor none
    -serial none -nic none -semihosting -icount shift=7 -kernel)

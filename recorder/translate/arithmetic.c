#include "recorder/translate/arithmetic.h"

enum {
    CARRY = 1,
    PARITY = 4,
    ZERO = 0x40,
    SIGN = 0x80,
    OVERFLOW = 0x800,
    STATUS_FLAGS = 0x8d5,
};

/* It steps over the red zone. */
#define RUN(text)                                                                                            \
    __asm__("lea -128(%%rsp), %%rsp; push %1; popfq;" text "; pushfq; pop %1; lea 128(%%rsp), %%rsp"         \
            : "+&r"(result), "+&r"(status)                                                                   \
            : "c"(right)                                                                                     \
            : "cc")

/* `form` makes the text for operands of one size. */
#define WIDE(name, form)                                                                                     \
    case ZYDIS_MNEMONIC_##name:                                                                              \
        if (bits == 64)                                                                                      \
            RUN(form(#name, "q"));                                                                           \
        else if (bits == 32)                                                                                 \
            RUN(form(#name, "k"));                                                                           \
        else                                                                                                 \
            RUN(form(#name, "w"));                                                                           \
        break
#define NARROW(name, form)                                                                                   \
    case ZYDIS_MNEMONIC_##name:                                                                              \
        RUN(form(#name, "b"));                                                                               \
        break

#define UNARY(name, size) name " %" size "0"
#define BINARY(name, size) name " %" size "2, %" size "0"
#define SHIFT(name, size) name " %b2, %" size "0"
#define OF_EVERY_SIZE(X)                                                                                     \
    X(ADD, BINARY);                                                                                          \
    X(SUB, BINARY);                                                                                          \
    X(CMP, BINARY);                                                                                          \
    X(AND, BINARY);                                                                                          \
    X(TEST, BINARY);                                                                                         \
    X(OR, BINARY);                                                                                           \
    X(XOR, BINARY);                                                                                          \
    X(SHL, SHIFT);                                                                                           \
    X(SHR, SHIFT);                                                                                           \
    X(SAR, SHIFT);                                                                                           \
    X(ROL, SHIFT);                                                                                           \
    X(NEG, UNARY);                                                                                           \
    X(NOT, UNARY);                                                                                           \
    X(INC, UNARY);                                                                                           \
    X(DEC, UNARY)

bool compute(ZydisMnemonic operation, unsigned bits, uint64_t *left, uint64_t right, uint64_t *flags)
{
    uint64_t result = *left, status = *flags & STATUS_FLAGS;
    if (bits == 8) {
        switch (operation) {
            OF_EVERY_SIZE(NARROW);
        default:
            return false;
        }
    } else {
        switch (operation) {
            OF_EVERY_SIZE(WIDE);
            WIDE(IMUL, BINARY);
            WIDE(BSF, BINARY);
            WIDE(BT, BINARY);
            WIDE(BTS, BINARY);
            WIDE(BTR, BINARY);
        default:
            return false;
        }
    }
    *left = result;
    *flags = (*flags & ~(uint64_t)STATUS_FLAGS) | (status & STATUS_FLAGS);
    return true;
}

bool condition_is_met(unsigned condition, uint64_t flags)
{
    static const uint16_t any_of[] = {OVERFLOW, CARRY, ZERO, CARRY | ZERO, SIGN, PARITY, 0, ZERO};
    bool is_signed = condition >= 12, is_less = !(flags & SIGN) != !(flags & OVERFLOW);
    return (flags & any_of[condition / 2] || (is_signed && is_less)) != condition % 2;
}

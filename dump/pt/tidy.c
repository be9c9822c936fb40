#include "dump/pt/tidy.h"

#include <stdbool.h>
#include <string.h>

/* First bytes, and for those above 0x200 the byte after 0x02. */
enum opcode {
    PAD = 0x00,
    EXTENDED = 0x02,
    TSC = 0x19,
    MTC = 0x59,
    MODE = 0x99,
    TRIG = 0xd9,
    CBR = 0x203,
    CFE = 0x213,
    PWRE = 0x222,
    PSBEND = 0x223,
    BEP = 0x233,
    PIP = 0x243,
    EVD = 0x253,
    EXSTOP = 0x262,
    BBP = 0x263,
    TMA = 0x273,
    PSB = 0x282,
    STOP = 0x283,
    PWRX = 0x2a2,
    LONG_TNT = 0x2a3,
    BEP_WITH_IP = 0x2b3,
    MWAIT = 0x2c2,
    MNT = 0x2c3,
    VMCS = 0x2c8,
    EXSTOP_WITH_IP = 0x2e2,
    OVF = 0x2f3,
    /* These have more than an opcode in those bytes. */
    FUP = 0x300,
    TIP,
    TNT,
    CYC,
    PTW,
    BIP,
    OPCODE_COUNT,
};

enum {
    HAS_IP = 0x80, /* a FUP follows, and belongs to this packet */
    LONGEST_PACKET = 16,
};

struct tidying {
    uint8_t *mode;      /* a MODE.Exec that may yet get a FUP, or NULL */
    unsigned item_size; /* within a block of PEBS items */
    bool in_header, after_overflow;
};

static enum opcode opcode_of(const struct tidying *tidying, const uint8_t *bytes)
{
    unsigned first = bytes[0], low = first & 0x1f;
    if (first == EXTENDED)
        return (bytes[1] & 0x1f) == 0x12 ? PTW : 0x200 | bytes[1];
    if (tidying->item_size && first % 8 == 4)
        return BIP;
    if (first % 2 == 0)
        return first ? TNT : PAD;
    if (first % 4 == 3)
        return CYC;
    return low == 0x1d ? FUP : low == 0x0d || low == 0x11 || low == 0x01 ? TIP : first;
}

static size_t size_of_cycles(const uint8_t *bytes)
{
    size_t size = 1;
    /* Erratum SKD007: an OVF may cut it short. */
    if (bytes[0] & 4 && !(bytes[1] == EXTENDED && bytes[2] == (uint8_t)OVF))
        while (bytes[size++] & 1 && size < LONGEST_PACKET)
            ;
    return size;
}

/* Erratum SKZ84: in a guest with a clock of its own, a TMA is garbled and a byte longer. */
static bool is_garbled(const uint8_t *tma)
{
    return tma[4] || tma[6] > 1;
}

/* 0 for what is no packet. */
static size_t size_of(const struct tidying *tidying, enum opcode opcode, const uint8_t *bytes)
{
    static const uint8_t with_address[8] = {1, 3, 5, 7, 7, 0, 9, 0}, with_operand[4] = {6, 10};
    static const uint8_t fixed[OPCODE_COUNT] = {
        [PAD] = 1,    [TNT] = 1,  [TSC] = 8,  [MTC] = 2,  [MODE] = 2,        [CBR] = 4,
        [CFE] = 4,    [PWRE] = 4, [BEP] = 2,  [PIP] = 8,  [PSBEND] = 2,      [EVD] = 11,
        [EXSTOP] = 2, [BBP] = 3,  [PSB] = 16, [STOP] = 2, [LONG_TNT] = 8,    [PWRX] = 7,
        [MWAIT] = 10, [MNT] = 11, [VMCS] = 7, [OVF] = 2,  [BEP_WITH_IP] = 2, [EXSTOP_WITH_IP] = 2};
    switch (opcode) {
    case FUP:
    case TIP:
        return with_address[bytes[0] >> 5];
    case PTW:
        return with_operand[bytes[1] >> 5 & 3];
    case CYC:
        return size_of_cycles(bytes);
    case TMA:
        return 7 + is_garbled(bytes);
    case TRIG:
        return bytes[1] & 0x40 ? 5 : 3;
    case BIP:
        return 1 + tidying->item_size;
    default:
        return fixed[opcode];
    }
}

/* Later addresses are relative to a FUP's, so it must stay. An EXSTOP claims it, and has no other effect. */
static void blank(uint8_t *packet, size_t size, bool has_ip)
{
    memset(packet, PAD, size);
    if (has_ip)
        memcpy(packet, (uint8_t[]){EXTENDED, (uint8_t)EXSTOP_WITH_IP}, 2);
}

static void tidy_packet(enum opcode opcode, uint8_t *packet, size_t size)
{
    switch (opcode) {
    case CFE:
    case TRIG:
        blank(packet, size, packet[opcode == CFE ? 2 : 1] & HAS_IP);
        break;
    case BBP:
    case BEP:
    case BEP_WITH_IP:
    case BIP:
    case EVD:
    case EXSTOP:
    case MWAIT:
    case PWRE:
    case PWRX:
        blank(packet, size, opcode == BEP_WITH_IP);
        break;
    case TMA:
        if (is_garbled(packet))
            blank(packet, size, false);
        break;
    case CYC:
        if (size == 1 && packet[0] & 4)
            blank(packet, size, false);
        break;
    default:
        break;
    }
}

static void follow(struct tidying *tidying, enum opcode opcode, uint8_t *packet)
{
    switch (opcode) {
    case BBP:
        tidying->item_size = packet[2] & 0x80 ? 4 : 8;
        break;
    case MODE:
        tidying->mode = packet[1] >> 5 || tidying->in_header || tidying->after_overflow ? NULL : packet;
        break;
    case FUP:
        /* With event tracing, the two tell where the interrupt flag changed. */
        if (tidying->mode)
            blank(tidying->mode, 2, true);
        tidying->mode = NULL;
        tidying->after_overflow = false;
        break;
    case BEP:
    case BEP_WITH_IP:
    case LONG_TNT:
    case OVF:
    case PSB:
    case PSBEND:
    case TIP:
    case TNT:
        *tidying = (struct tidying){.in_header = opcode == PSB, .after_overflow = opcode == OVF};
        break;
    default:
        break;
    }
}

/* Returns where it met damage, or the end. */
static uint8_t *tidy_from_sync(uint8_t *at, const uint8_t *end)
{
    struct tidying tidying = {0};
    while (at < end) {
        uint8_t last[LONGEST_PACKET] = {0};
        const uint8_t *bytes = end - at >= LONGEST_PACKET ? at : memcpy(last, at, end - at);
        enum opcode opcode = opcode_of(&tidying, bytes);
        size_t size = size_of(&tidying, opcode, bytes);
        if (!size || size > (size_t)(end - at))
            return at + 1;
        follow(&tidying, opcode, at);
        tidy_packet(opcode, at, size);
        at += size;
    }
    return at;
}

void tidy_packets(uint8_t *trace, size_t size)
{
    static const char sync[] = "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";
    const uint8_t *end = size ? trace + size : trace;
    for (uint8_t *at = trace; at != end && (at = memmem(at, end - at, sync, LONGEST_PACKET));) {
        /* The packet before it may end in the same two bytes. */
        while (end - at >= LONGEST_PACKET + 2 && memcmp(at + LONGEST_PACKET, sync, 2) == 0)
            at += 2;
        at = tidy_from_sync(at, end);
    }
}

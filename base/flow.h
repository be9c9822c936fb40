#pragma once

/* How an instruction passes control on. */
enum flow {
    FLOW_NEXT,
    FLOW_CONDITIONAL, /* jcc, jrcxz, loop */
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_INDIRECT_JUMP, /* also far jumps, calls and returns, and iret */
    FLOW_INDIRECT_CALL,
    FLOW_RETURN,
    FLOW_SYSTEM_CALL, /* syscall, sysenter, int, int3 */
};

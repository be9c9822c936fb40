"""`reverse dap`: the Debug Adapter Protocol, spoken from inside GDB, which evaluates the expressions."""

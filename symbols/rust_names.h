/* Rust's two ways of mangling names. */
#pragma once

/* The path, without hashes, closures' numbers or a function's generic arguments. To be freed. NULL if the
 * name is not Rust's, or has a rare form. */
char *rust_demangled(const char *name);

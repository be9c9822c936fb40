/* Bare code that runs at any address, and begins with its entry. A use of static data fails to link. */
OUTPUT_FORMAT(binary)
SECTIONS
{
    .text : { *(.entry) *(.text .text.* .rodata .rodata.*) }
    /DISCARD/ : { *(*) }
}
ASSERT(SIZEOF(.text) <= 16K, "it outgrows its place in the arena")

    .section .note.GNU-stack, "", @progbits
    .section .rodata
    .globl ownership_image, ownership_image_end
ownership_image:
    .incbin IMAGE
ownership_image_end:

/* The library carries the replayer, so it needs no path to it. */
    .section .note.GNU-stack, "", @progbits
    .section .rodata
    .globl replayer_image, replayer_image_end
    .hidden replayer_image, replayer_image_end
replayer_image:
    .incbin REPLAYER
replayer_image_end:

/* An input file, mapped. One that is compressed with zstd, lz4 or xz is unpacked first, whatever its name. */
#pragma once

#include "base/array.h"
#include "base/cursor.h"
#include "base/error.h"

/* A zeroed one is absent. */
struct file {
    const uint8_t *bytes;
    size_t size;
    ARRAY(struct hole_in_file { uint64_t start, end; }) holes; /* the large ones, or the first of them */
};

bool file_open(const char *path, struct file *file, struct error *error);
/* The same with no unpacking. */
bool file_map(const char *path, struct file *file, struct error *error);
/* How many bytes from there on are known to be zero. To read a hole would fill memory with its zeros. */
size_t file_count_zeros(const struct file *file, const uint8_t *bytes);
bool file_unpack(struct cursor packed, struct file *file, struct error *error);
/* Unpacks no more than its start. */
bool file_is_pack(const char *path);
/* One of zeros that is only in memory. Returns its bytes to be filled, or NULL. */
uint8_t *file_allocate(size_t size, struct file *file);
void file_close(struct file *file);

/* Writes all but the pages of zeros, and adds what it wrote to `written`. On failure errno says why. */
bool write_sparse(int descriptor, const uint8_t *bytes, size_t size, uint64_t offset, uint64_t *written);
